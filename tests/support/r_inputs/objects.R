# Makes objects.RData: invented NBDA objects, and the log-likelihood that NBDA 0.9.6 gives each.
library(NBDA)
set.seed(2)
n <- 8
networks <- array(round(runif(n * n * 5), 2), c(n, n, 1, 5))
learners <- c(3, 7, 1, 8, 5)
equal_times <- c(2, 4, 4, 4, 7)
age1 <- cbind(round(rnorm(n), 1))
age2 <- cbind(round(rnorm(n), 1))
sex_a <- cbind(rep(0:1, n / 2))
sex_b <- cbind(rep(0:1, each = n / 2))
ID <- age1
make_object <- function(..., label = "flock", assMatrix = networks) {
  nbdaData(label, assMatrix = assMatrix, orderAcq = learners, demons = as.numeric(1:n == 2), ...)
}
make_discrete <- function(...) {
  dTADAData("flock", assMatrix = networks, assMatrixIndex = c(1, 1, 2, 3, 3, 4), orderAcq = learners,
            timeAcq = c(2, 1, 4, 4, 5), endTime = 6, asoc_ilv = "age1", ...)
}
timed <- make_object(timeAcq = 1:5, endTime = 9, asoc_ilv = "age1")
tada <- list(
  equal_times = make_object(timeAcq = equal_times, endTime = 7),
  equal_times_marked = make_object(timeAcq = equal_times, ties = c(0, 0, 1, 1, 0)),
  equal_times_partly_marked = make_object(timeAcq = equal_times, ties = c(0, 0, 1, 0, 0)),
  equal_times_changing_network = make_object(timeAcq = equal_times, assMatrixIndex = 1:5),
  true_ties = make_object(timeAcq = 1:5, trueTies = list(2:4)),
  discrete = make_discrete(),
  reserved_name = make_object(timeAcq = 1:5, asoc_ilv = "ID"),
  by_position = list(
    make_object(timeAcq = 1:5, asoc_ilv = c("age1", "sex_a"), int_ilv = "sex_a"),
    make_object(timeAcq = 2:6, asoc_ilv = c("age2", "sex_b"), int_ilv = "sex_b", label = "herd")
  )
)
oada <- list(
  true_ties = tada$true_ties,
  untimed_true_ties = make_object(trueTies = list(2:4)),
  equal_times = tada$equal_times,
  equal_times_partly_marked = tada$equal_times_partly_marked,
  event_filtered = filteredNBDAdata(timed, "event.id", "flock_3"),
  all_joined = constrainedNBDAdata(make_object(assMatrix = array(networks, c(n, n, 2))), c(1, 1))
)
# The scale is 20, s is 1.5 and every coefficient is 0.3.
coefficients <- c(1.5, 0.3, 0.3, 0.3)
expected <- data.frame(
  name = c(paste0("tada/", names(tada)), paste0("oada/", names(oada))),
  loglik = -c(
    sapply(tada, function(data) tadaLikelihood(c(20, coefficients), data)),
    sapply(oada, function(data) oadaLikelihood(coefficients, data))
  )
)
other <- list(
  timed = timed,
  filtered = filteredNBDAdata(timed, "id", c("flock_7", "flock_4")),
  discrete_filtered = filteredNBDAdata(tada$discrete, "id", c("flock_7", "flock_4")),
  unequal_periods = make_discrete(dTimePeriods = 1:6),
  long_periods = make_discrete(dTimePeriods = rep(10, 6)),
  padded_order = nbdaData("flock", assMatrix = networks, orderAcq = c(3, 7, NA)),
  no_events = list(
    timed,
    nbdaData("herd", assMatrix = networks, orderAcq = NA, timeAcq = 9, endTime = 9, asoc_ilv = "age2")
  ),
  unsorted_times = make_object(timeAcq = c(21, 2:5)),
  time_zero = make_object(timeAcq = 0:4),
  after_end = make_object(timeAcq = 1:5, endTime = 4),
  equal_networks = make_object(assMatrix = array(networks[, , , 1], c(n, n, 2))),
  missing_covariate = { ID[4] <- NA; make_object(asoc_ilv = "ID") },
  weibull_fit = tadaFit(timed, baseline = "weibull"),
  oada_fit = oadaFit(timed)
)
workspace <- list(fit = other$oada_fit, data = timed)
save(tada, oada, expected, other, workspace, file = "objects.RData", compress = "xz")
