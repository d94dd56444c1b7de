# Makes tables.RData: invented tables in the forms that R users save, beside objects that are not tables.
clock_times <- c("2024-01-15 09:10:00", "2024-07-15 23:30:15", NA)
birds <- data.frame(id = c("a", "b", "c"), count = c(1L, NA, 3L), is_adult = c(TRUE, NA, FALSE))
birds$zoned <- as.POSIXct(clock_times, tz = "America/Chicago")
birds$parsed <- strptime(clock_times, "%Y-%m-%d %H:%M:%S", tz = "Asia/Tokyo")
birds$day <- as.Date(clock_times)
birds$age <- factor(c("adult", NA, "juvenile"), levels = c("juvenile", "adult"))
birds$mass_z <- scale(c(10, 20, 30))
birds$position <- cbind(x = 1:3, y = 4:6)
birds$partners <- list(c("b", "c"), "a", NULL)
# Noon UTC, with no time zone recorded.
unzoned <- data.frame(time = .POSIXct(1705320000, tz = ""))
counts <- table(c("g1", "g1", "g2"), c("a", "b", "b"))
text_matrix <- as.matrix(data.frame(id = c("a", "b"), order = 2:1))
add_one <- function(x) x + 1
# R compiles a function once it has been used.
compiled <- compiler::cmpfun(function(x) sapply(x, function(y) y + 1))
formula <- y ~ x
mixed <- list(add_one, network = diag(2), new.env(), as.raw(1:3), sapply, as.environment("package:stats"))
save(birds, unzoned, counts, text_matrix, add_one, compiled, formula, mixed, file = "tables.RData", compress = "xz")
