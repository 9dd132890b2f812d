# Answers for tests/test_sampling_against_r.py. No R package on conda-forge has the efficient
# estimators, so these are the cases that others cover: weighting, and everyone validated.
source("tests/reference/common.R")
suppressMessages({library(survey); library(mgcv)})
tight <- glm.control(epsilon = 1e-13, maxit = 100)
answers <- function(fit) list(params = plain(coef(fit)), bse = plain(sqrt(diag(vcov(fit)))))

weighted <- function(set, formula, family, link, phase2, validated, strata, options) {
  data <- load_set(set)
  data$validated <- in_data(validated, data)
  data$stratum <- in_data(strata, data)
  design <- twophase(list(~1, ~1), strata = list(NULL, ~stratum), subset = ~validated, data = data)
  quasi <- get(sub("^(binomial|poisson)", "quasi\\1", family))(link)
  fit <- svyglm(as.formula(formula), design, family = quasi, control = tight)
  options <- c(list(family = family, link = link, phase2 = phase2, method = "weighted"), options)
  list(data = set, formula = formula, validated = validated, options = options, want = answers(fit))
}

ordinal <- function(link) {
  formula <- "stage ~ factor(histol) + I(age / 12) + offset(study / 10)"
  fit <- ordinal::clm(update(as.formula(formula), ordered(.) ~ .), data = nwtco, link = link,
                      control = list(gradTol = 1e-10))
  want <- answers(fit)
  want <- list(params = want$params[4:5], bse = want$bse[4:5], llf = c(logLik(fit)),
               thresholds = cbind(want$params[1:3], want$bse[1:3]))
  list(data = "nwtco", formula = formula, validated = "seqno > 0",
       options = list(family = "ordinal", link = link, phase2 = "histol"), want = want)
}

# mgcv's cubic B-splines with the integrated squared second derivative, on the same knots.
spline <- function(response, family, lambda) {
  x <- nwtco$age
  last <- length(unique(x)) - 1
  ranks <- 2 * 1:9 + (last - 20) * sin(pi * 1:9 / 20)^2
  inner <- quantile(unique(x), ranks / last, names = FALSE)
  knots <- list(age = c(min(x) - 3:0, inner, max(x) + 0:3))
  formula <- as.formula(paste(response, "~ factor(histol) + s(age, bs = 'bs', k = 13, m = c(3, 2))"))
  control <- gam.control(scalePenalty = FALSE, epsilon = 1e-13)
  fit <- gam(formula, family, nwtco, knots = knots, sp = if (length(lambda)) 2 * lambda,
             method = "REML", control = control)
  at <- c(0, 10, 30, 70, 150)
  curve <- predict(fit, data.frame(age = at, histol = 1), type = "terms", se.fit = TRUE)
  term <- if (length(lambda)) sprintf("pspline(age, lambda = %g)", lambda) else "pspline(age)"
  want <- list(at = at, curve = cbind(unname(curve$fit[, 2]), unname(curve$se.fit[, 2])),
               df = sum(fit$edf[-(1:2)]), histol = c(coef(fit)[[2]], sqrt(vcov(fit)[2, 2])))
  list(data = "nwtco", formula = paste(response, "~ factor(histol) +", term),
       validated = "seqno > 0", options = list(family = family, phase2 = "age"), want = want)
}

chosen <- "rel == 1 | instit == 2 | in.subcohort"
cases <- c(
  lapply(c("logit", "probit", "cloglog"), function(link) {
    weighted("nwtco", "rel ~ factor(histol) + factor(stage)", "binomial", link, "histol", chosen,
             "interaction(rel, instit, stage)", list(auxiliary = "instit"))
  }),
  list(
    weighted("nwtco", "rel ~ histol * age", "binomial", "logit", "histol", chosen,
             "interaction(rel, instit)", list(auxiliary = "instit")),
    weighted("nwtco", "sqrt(age) ~ histol + edrel", "gaussian", "identity", "histol",
             "seqno %% 7 == 0 | (age > 81 | age <= 9) & seqno %% 2 == 0",
             "cut(sqrt(age), c(-1, 3, 9, 99))", list(cutpoints = c(3, 9))),
    weighted("nwtco", "stage ~ histol + age", "poisson", "log", "histol",
             "seqno %% 7 == 0 | stage == 4", "stage > 3", list(cutpoints = 3))
  ),
  lapply(c("logit", "probit", "cloglog", "cauchit"), ordinal),
  list(spline("rel", "binomial", 5000), spline("stage", "poisson", 1e5), spline("rel", "binomial", NULL))
)
store_mixed(cases, "sampling", c("survey", "ordinal", "mgcv"))
