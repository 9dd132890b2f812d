# Repeated measures from mmrm, and Kenward-Roger tests from mmrm and from lmerTest with pbkrtest.
source("tests/reference/common.R")
suppressMessages({library(mmrm); library(lmerTest)})

METHODS <- list(
  satterthwaite = list(method = "Satterthwaite"),
  `kenward-roger` = list(method = "Kenward-Roger", vcov = "Kenward-Roger-Linear"),
  `kenward-roger-full` = list(method = "Kenward-Roger", vcov = "Kenward-Roger")
)
last_rows <- function(p) tail(diag(p), min(3, p))

repeated <- function(set, formula, ..., ddf = "satterthwaite") {
  options <- list(..., ddf = ddf)
  data <- load_mixed_set(set)
  if (!is.null(options$subset)) data <- droplevels(data[in_data(options$subset, data), ])
  args <- c(list(as.formula(formula), data, reml = !isFALSE(options$reml)), METHODS[[ddf]])
  args$weights <- in_data(options$weights, data)
  rough <- do.call(mmrm, args)
  # Its default search stops short of 1e-4 in the standard errors, so go on from there.
  fit <- do.call(mmrm, c(args, list(
    optimizer = "nlminb", start = component(rough, "theta_est"),
    optimizer_control = list(rel.tol = 1e-14, x.tol = 1e-12, sing.tol = 1e-20)
  )))
  table <- summary(fit)$coefficients
  rows <- some_rows(component(fit, "n_obs"))
  covs <- VarCorr(fit)
  uncounted <- nrow(table) * !args$reml  # under ML, its own AIC and BIC leave out the coefficients
  used <- rownames(data)[complete.cases(data[all.vars(args[[1]])])]
  want <- list(
    params = plain(table[, 1]), bse = plain(table[, 2]), df = plain(table[, 3]),
    pvalues = plain(table[, 5]), llf = c(logLik(fit)), aic = AIC(logLik(fit)),
    bic = BIC(fit) + uncounted * log(component(fit, "n_subjects")),
    joint = df_md(fit, last_rows(nrow(table))),
    covariance = if (!grepl("sp_exp", formula)) unname(if (is.list(covs)) do.call(rbind, covs) else covs),
    rows = rows - 1, residuals = sapply(c("pearson", "normalized"), simplify = FALSE, function(type) {
      plain(residuals(fit, type)[match(used[rows], rownames(component(fit, "x_matrix")))])
    })
  )
  c(list(model = "mmrm"), mixed_case(set, formula, options, want))
}

mixed <- function(set, formula, ...) {
  options <- list(..., ddf = "kenward-roger")
  data <- load_mixed_set(set)
  if (!is.null(options$subset)) data <- droplevels(data[in_data(options$subset, data), ])
  fit <- do.call(lmer, list(as.formula(formula), data, control = tight_lmer()))
  table <- coef(summary(fit, ddf = "Kenward-Roger"))
  joint <- pbkrtest::KRmodcomp(fit, last_rows(nrow(table)))$stats
  want <- list(
    params = plain(table[, 1]), bse = plain(table[, 2]), df = plain(table[, 3]),
    pvalues = plain(table[, 5]), llf = c(logLik(fit)),
    joint = list(f_stat = joint$Fstat, denom_df = joint$ddf, p_val = joint$p.value)
  )
  c(list(model = "lmer"), mixed_case(set, formula, options, want))
}

trial <- "FEV1 ~ FEV1_BL + RACE + ARMCD * AVISIT + %s"
few <- "FEV1_BL > 49"
terms <- c(
  sprintf("%s(AVISIT | USUBJID)", c("us", "cs", "csh", "ar1", "ar1h", "toep", "toeph", "ad", "adh")),
  "sp_exp(VISITN | USUBJID)", "sp_exp(VISITN, VISITN2 | USUBJID)"
)
cases <- list()
for (term in terms) {
  formula <- sprintf(trial, term)
  grouped <- sub("| ", "| ARMCD / ", formula, fixed = TRUE)
  cases <- c(cases, list(
    repeated("fev", formula),
    repeated("fev", grouped, reml = FALSE, weights = "WEIGHT"),
    repeated("fev", formula, ddf = "kenward-roger", subset = few),
    repeated("fev", formula, ddf = "kenward-roger-full", subset = few, weights = "WEIGHT"),
    repeated("fev", grouped, ddf = "kenward-roger"),
    repeated("fev", grouped, ddf = "kenward-roger-full")
  ))
}
cases <- c(cases, list(
  mixed("sleepstudy", "Reaction ~ Days + (Days | Subject)"),
  mixed("sleepstudy", "Reaction ~ Days + (Days | Subject)", subset = "Reaction %% 3 > 1"),
  mixed("sleepstudy", "Reaction ~ Days + I(Days^2) + (Days || Subject)", subset = "Reaction %% 3 > 1"),
  mixed("Orthodont", "distance ~ age * Sex + (age | Subject)", subset = "distance %% 3 > 0"),
  mixed("Penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)", subset = "diameter != 23"),
  mixed("Pastes", "strength ~ cask + (1 | batch/cask)", subset = "strength %% 1 > 0.15"),
  mixed("cake", "angle ~ recipe * temperature + (1 | recipe:replicate)"),
  mixed("cake", "angle ~ recipe + temp + (1 | replicate/recipe)", subset = "angle %% 3 > 0"),
  mixed("Dyestuff2", "Yield ~ 1 + (1 | Batch)", subset = "Yield < 10"),
  mixed("dietox", "Weight ~ Time + Cu + Evit + (Time | Pig)"),
  mixed("dietox", "Weight ~ Time + Evit + (Time | Pig) + (1 | Litter)", subset = "Time < 8"),
  mixed("dietox", "Weight ~ Time + Cu + (Time | Pig) + (1 | Time)", subset = "Weight < 70"),
  mixed("fev", "FEV1 ~ RACE + ARMCD * AVISIT + (1 | USUBJID)", subset = few)
))
store_mixed(cases, "mmrm", c("mmrm", "lme4", "lmerTest", "pbkrtest"))
