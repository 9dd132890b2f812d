source("tests/reference/common.R")
suppressMessages({
  library(lme4); library(glmmTMB)
})

by_lme4 <- function(args, formula, family, profile) {
  args$family <- family
  args$control <- glmerControl(
    optimizer = "bobyqa", optCtrl = list(rhobeg = 0.02, rhoend = 1e-10, maxfun = 1e5),
    tolPwrss = 1e-13, calc.derivs = TRUE
  )
  fit <- do.call(glmer, args)
  lme4_answers(fit, formula, vcov(fit, use.hessian = TRUE), profile)
}

# Under a link that is not canonical, lme4's Laplace approximation uses the expected curvature.
by_glmmtmb <- function(args, formula, family, link) {
  args$family <- switch(family,
    negative_binomial = nbinom2(), gamma = Gamma(link), binomial = binomial(link)
  )
  # nlminb stops early, so Newton steps finish its work.
  polished <- function(par, fn, gr, ...) {
    found <- nlminb(par, fn, gr)
    for (step in 1:5) found$par <- found$par - solve(optimHess(found$par, fn, gr), c(gr(found$par)))
    found$objective <- c(fn(found$par))
    stopifnot(max(abs(gr(found$par))) < 1e-6)
    found
  }
  fit <- do.call(glmmTMB, c(args, list(control = glmmTMBControl(optimizer = polished))))
  effects <- as.data.frame(ranef(fit))
  # vcov() differences the gradient by a fixed step, too long for a covariate such as age.
  fixed <- names(fit$fit$par) == "beta"
  cov <- solve(numDeriv::jacobian(function(par) c(fit$obj$gr(par)), fit$fit$par))[fixed, fixed]
  want <- mixed_answers(fit, formula, fixef(fit)$cond, cov, VarCorr(fit)$cond, effects)
  want$ranef$sd <- NULL  # glmmTMB's include the uncertainty of the parameters
  if (family == "gamma") want$scale <- sigma(fit)^2
  if (family == "negative_binomial") want$theta <- sigma(fit)
  want
}

case <- function(set, formula, ..., profile = FALSE) {
  options <- list(...)
  data <- load_mixed_set(set)
  args <- list(as.formula(formula), data = data)
  args$weights <- in_data(options$weights, data)
  canonical <- options$family %in% c("binomial", "poisson") && is.null(options$link)
  want <- if (canonical) {
    by_lme4(args, formula, options$family, profile)
  } else by_glmmtmb(args, formula, options$family, options$link)
  c(mixed_case(set, formula, options, want), oracle = if (canonical) "lme4" else "glmmTMB")
}

herds <- "cbind(incidence, size - incidence) ~ period + (1 | herd)"
wheeze <- "resp ~ age + smoke + (1 | id)"
status <- "outcome ~ treat + sex + age + baseline + (1 | subject)"
seizures <- "seizures ~ trt + visit + offset(log(baseline)) + (1 | id)"
cases <- list(
  case("cbpp", herds, family = "binomial", profile = TRUE),
  case("cbpp", "incidence / size ~ period + (1 | herd)", family = "binomial", weights = "size"),
  case("cbpp", "cbind(incidence, size - incidence) ~ period + (1 | herd/period)", family = "binomial"),
  case("VerbAgg", "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)", family = "binomial"),
  case("toenail", "outcome ~ treatment * time + (1 | patientID)", family = "binomial"),
  case("ohio", wheeze, family = "binomial"),
  case("respiratory", status, family = "binomial"),
  case("epilepsy", seizures, family = "poisson"),
  case("epilepsy", "seizures ~ trt + visit + log(baseline) + (visit | id)", family = "poisson"),
  case("epilepsy", "seizures ~ trt + visit + log(baseline) + (visit || id)", family = "poisson"),
  case("grouseticks", "TICKS ~ YEAR + I(cHEIGHT / 100) + (1 | LOCATION/BROOD) + (1 | INDEX)",
       family = "poisson"),
  case("cbpp", herds, family = "binomial", link = "probit"),
  case("cbpp", herds, family = "binomial", link = "cloglog"),
  case("ohio", wheeze, family = "binomial", link = "probit"),
  case("respiratory", status, family = "binomial", link = "cloglog"),
  case("sleepstudy", "Reaction ~ Days + (Days | Subject)", family = "gamma", link = "log"),
  case("dietox", "Weight ~ log(Time) + Cu + (1 | Litter/Pig)", family = "gamma", link = "log"),
  case("epilepsy", seizures, family = "negative_binomial"),
  case("grouseticks", "TICKS ~ YEAR + I(cHEIGHT / 100) + (1 | LOCATION/BROOD)",
       family = "negative_binomial")
)
store_mixed(cases, "glmer", c("lme4", "glmmTMB"))
