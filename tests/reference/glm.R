source("tests/reference/common.R")

r_family <- function(name, link, variance) {
  if (name == "quasi") return(do.call(quasi, list(link = link, variance = variance)))
  maker <- switch(name, gamma = "Gamma", inverse_gaussian = "inverse.gaussian", name)
  do.call(maker, if (is.null(link)) list() else list(link = link))
}

# With no family the fit is lm's. `start` and `cluster` are for R alone.
case <- function(set, formula, ..., variance = NULL, start = NULL, cluster = NULL, profile = FALSE) {
  options <- list(...)
  data <- load_set(set)
  if (!is.null(options$freq_weights)) {
    data <- data[rep(seq_len(nrow(data)), in_data(options$freq_weights, data)), ]
  }
  args <- list(as.formula(formula), data = data)
  args$weights <- in_data(options$weights, data)
  control <- glm.control(epsilon = 1e-15, maxit = 1000)
  if (is.null(options$family)) {
    fit <- do.call(lm, args)
  } else if (options$family == "negative_binomial") {
    fit <- do.call(glm.nb, c(args, list(control = glm.control(epsilon = 1e-13, maxit = 200))))
  } else {
    args <- c(args, list(family = r_family(options$family, options$link, variance), control = control))
    # R stops on the deviance and reports the weights of the step before, so restart it.
    for (round in 1:30) {
      fit <- do.call(glm, c(args, list(start = start)))
      start <- coef(fit)
    }
  }
  cov <- if (!is.null(cluster)) {
    vcovCL(fit, cluster = data[rownames(model.frame(fit)), cluster], type = options$cov_type)
  } else if (!is.null(options$cov_type)) vcovHC(fit, type = options$cov_type) else vcov(fit)
  table <- summary(fit)
  want <- list(
    params = plain(coef(fit)), bse = plain(sqrt(diag(cov))), nobs = nobs(fit),
    deviance = deviance(fit), llf = c(logLik(fit)), aic = AIC(fit), bic = BIC(fit),
    scale = if (is.null(options$family)) table$sigma^2 else table$dispersion
  )
  want$null_deviance <- fit$null.deviance
  want$rsquared <- table$r.squared
  want$rsquared_adj <- table$adj.r.squared
  want$theta <- fit$theta
  extra <- list(theta_se = fit$SE.theta)
  if (is.null(cluster) && is.null(options$cov_type)) {
    want$pvalues <- plain(coef(table)[, 4])
    extra$f <- unname(table$fstatistic[1])
    if (is.null(options$freq_weights)) {
      rows <- some_rows(nobs(fit))
      new <- predict(fit, data[rownames(model.frame(fit))[rows], ], type = "response", se.fit = TRUE)
      extra$rows <- list(at = rows - 1, fit = plain(new$fit), se = plain(new$se.fit))
      for (type in c("response", "pearson", "deviance", "working")) {
        extra$rows[[type]] <- plain(resid(fit, type)[rows])
      }
    }
  }
  if (profile) {
    curve <- if (is.null(options$family)) fit else profile(fit, del = 0.02, maxsteps = 200)
    extra$profile <- plain(confint(curve))
  }
  list(data = set, formula = paste(c(formula, cluster), collapse = " | "), options = options,
       variance = variance, want = want, extra = extra)
}

weight_model <- "bwt ~ age + lwt + factor(race) * smoke"
low_model <- "low ~ age + lwt + factor(race) + smoke + ht"
claims <- "Claims ~ District + Group + Age + offset(log(Holders))"
herds <- "cbind(incidence, size - incidence) ~ period"
cases <- c(
  lapply(c("HC0", "HC1", "HC2", "HC3"), function(hc) case("birthwt", weight_model, cov_type = hc)),
  lapply(c("probit", "cloglog", "cauchit"), function(link) {
    case("birthwt", low_model, family = "binomial", link = link)
  }),
  list(
    case("birthwt", weight_model, profile = TRUE),
    case("birthwt", weight_model, weights = "lwt / 100"),
    case("birthwt", weight_model, weights = "lwt / 100", cov_type = "HC3"),
    case("birthwt", weight_model, freq_weights = "1 + ftv"),
    case("birthwt", weight_model, freq_weights = "1 + ftv", cov_type = "HC2"),
    case("birthwt", "bwt ~ 0 + factor(race) + poly(lwt, 3)"),
    case("lung", "wt.loss ~ ns(age, 3) + meal.cal + sex"),
    case("sleepstudy", "Reaction ~ Days", cluster = "Subject"),
    case("sleepstudy", "Reaction ~ I(Days + 2000) + I((Days + 2000)^2)"),
    case("dietox", "Weight ~ Time + Cu + Feed", cluster = "Pig", weights = "1 / Time"),
    case("dietox", "Weight ~ Time + Evit", cluster = "Pig", cov_type = "HC0"),
    case("birthwt", low_model, family = "binomial", profile = TRUE),
    case("birthwt", low_model, family = "binomial", cov_type = "HC3"),
    case("birthwt", low_model, family = "binomial", freq_weights = "1 + ftv", cov_type = "HC1"),
    case("ohio", "resp ~ age + smoke", family = "binomial", link = "log"),
    case("ohio", "resp ~ age + smoke", family = "binomial", link = "identity"),
    case("ohio", "resp ~ age * smoke", family = "binomial", cluster = "id"),
    case("ohio", "resp ~ age + smoke", family = "poisson", cluster = "id", cov_type = "HC1"),
    case("respiratory", "outcome == 1 ~ treat + sex + age + baseline", family = "binomial"),
    case("cbpp", herds, family = "binomial", profile = TRUE),
    case("cbpp", herds, family = "binomial", weights = "1 + size %% 2"),
    case("cbpp", herds, family = "binomial", cov_type = "HC2"),
    case("cbpp", herds, family = "quasibinomial"),
    case("cbpp", "incidence / size ~ period", family = "binomial", weights = "size"),
    case("Insurance", claims, family = "poisson"),
    case("Insurance", claims, family = "quasipoisson", profile = TRUE),
    case("quine", "Days ~ Eth + Sex + Age + Lrn", family = "poisson", link = "sqrt"),
    case("quine", "Days ~ Eth + Sex", family = "poisson", link = "identity"),
    case("quine", "Days ~ Eth * Age + Sex + Lrn", family = "negative_binomial"),
    case("epilepsy", "seizures ~ trt + age + offset(log(baseline))", family = "negative_binomial"),
    case("epilepsy", "seizures ~ trt + log(baseline)", family = "poisson", weights = "visit"),
    case("pbc", "bili ~ age + sex + edema", family = "gamma", link = "log", profile = TRUE),
    case("pbc", "protime ~ age + albumin", family = "gamma"),
    case("pbc", "protime ~ age + albumin", family = "gamma", link = "identity", weights = "age / 50"),
    case("pbc", "albumin ~ age + log(bili)", family = "inverse_gaussian"),
    case("pbc", "copper ~ sex + log(bili)", family = "inverse_gaussian", link = "log", weights = "stage"),
    case("birthwt", weight_model, family = "gaussian", weights = "age"),
    case("birthwt", weight_model, family = "gaussian", link = "log"),
    case("birthwt", weight_model, family = "gaussian", link = "inverse"),
    case("pbc", "bili ~ age + edema", family = "quasi", link = "log", variance = "mu^2"),
    case("pbc", "albumin ~ age + edema", family = "quasi", link = "sqrt", variance = "mu")
  )
)
store(cases, "glm")
