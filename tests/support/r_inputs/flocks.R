# Makes flocks.RData: invented nbdaData objects, and the negative log-likelihood that NBDA gives each.
library(NBDA)
set.seed(1)
n <- 8
networks <- array(round(runif(n * n * 4), 2), c(n, n, 2, 2))
age <- matrix(round(rnorm(n * 5), 1), n)
sex <- matrix(rep(0:1, n / 2), n, 5)
present <- matrix(1, n, 5)
present[4, 2:3] <- present[6, ] <- 0

flock <- function(label, ...) {
  nbdaData(
    label, idname = letters[n:1], assMatrix = networks, assMatrixIndex = c(1, 1, 2, 2, 1),
    orderAcq = c(3, 7, 1, 8, 5), demons = as.numeric(1:n == 2), weights = 1:n / 4,
    asoc_ilv = "age", int_ilv = "age", multi_ilv = "sex", asocialTreatment = "timevarying", ...
  )
}
ordered <- list(
  flock("tied", ties = c(0, 0, 1, 1, 0)),
  filteredNBDAdata(flock("filtered"), "id", c("filtered_4", "filtered_8")),
  flock("absent", presenceMatrix = present)
)
whole <- flock("timed", timeAcq = c(1, 2.5, 4, 4.5, 7), endTime = 12, ties = c(0, 0, 0, 1, 0))
timed <- list(whole, filteredNBDAdata(whole, "id", c("timed_4", "timed_8")))

parameters <- c(1.5, 0.7, 0.3, -0.4, 0.2)
expected <- data.frame(negative_loglik = c(
  sapply(ordered, function(data) oadaLikelihood(parameters, data)),
  sapply(timed, function(data) tadaLikelihood(c(20, parameters), data))
))
save(ordered, timed, expected, file = "flocks.RData", compress = "xz")
