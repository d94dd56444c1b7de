# Makes likelihoods.RData: invented diffusions, and the log-likelihood that NBDA 0.9.6 gives them under each method.
library(NBDA)
set.seed(3)
n <- 10
networks <- array(round(runif(n * n * 4), 2), c(n, n, 2, 2))
age <- cbind(round(rnorm(n), 1))
sex <- cbind(rep(0:1, n / 2))
arguments <- list(
  label = "flock", assMatrix = networks, orderAcq = c(3, 7, 1, 8, 5, 10), demons = as.numeric(1:n == 2),
  weights = 1:n / 4, asoc_ilv = "age", int_ilv = "age", multi_ilv = "sex"
)
continuous <- do.call(nbdaData, c(arguments, list(
  assMatrixIndex = c(1, 1, 2, 2, 1, 2), timeAcq = c(1, 2.5, 4, 4.5, 7, 9.25), endTime = 12
)))
discrete <- do.call(dTADAData, c(arguments, list(
  assMatrixIndex = c(1, 1, 2, 2, 1, 2), timeAcq = c(1, 2, 2, 4, 5, 5), endTime = 6
)))

# The two values of s, then the asocial, social and multiplicative coefficients.
parameters <- c(1.5, 0.7, 0.3, -0.4, 0.2)
baselines <- list(constant = 20, weibull = c(20, 1.4), gamma = c(20, 1.4))
evaluate_baselines <- function(data) {
  sapply(names(baselines), function(name) tadaLikelihood(c(baselines[[name]], parameters), data, baseline = name))
}
expected <- data.frame(
  method = c("oada", rep(c("tada", "discrete"), each = 3)),
  baseline = c("constant", rep(names(baselines), 2)),
  loglik = -c(oadaLikelihood(parameters, continuous), evaluate_baselines(continuous), evaluate_baselines(discrete))
)
save(continuous, discrete, expected, file = "likelihoods.RData", compress = "xz")
