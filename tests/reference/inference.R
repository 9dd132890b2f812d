# Tests of terms from car, lmerTest and drop1; marginal means from emmeans; pooling from mice; and
# the corrected sandwich from clubSandwich.
source("tests/reference/common.R")
suppressMessages({library(mmrm); library(lmerTest); library(car); library(emmeans); library(mice)})
set.seed(1)

# A model is the arguments of a medmodels call. `fit` makes R's.
model <- function(fitter, set, formula, ...) c(list(model = fitter), mixed_case(set, formula, list(...), NULL))
fit <- function(m, coding = "contr.treatment", data = load_mixed_set(m$data)) {
  options(contrasts = c(coding, coding))
  o <- m$options
  if (!is.null(o$subset)) data <- droplevels(data[which(in_data(o$subset, data)), ])
  args <- list(as.formula(sub(" \\| id$", "", m$formula)), data = data)
  args$weights <- in_data(o$weights, data)
  args$offset <- in_data(o$offset, data)
  args$family <- o$family
  args <- c(args, switch(m$model,
    glm = list(control = glm.control(1e-13)),
    coxph = list(model = TRUE),
    gee = list(id = data$id, corstr = o$corstr, control = geese.control(1e-10)),
    lmer = list(control = tight_lmer()),
    glmer = list(control = glmerControl("bobyqa", tolPwrss = 1e-12), nAGQ = o$nagq),
    mmrm = c(
      list(optimizer = "nlminb", optimizer_control = list(rel.tol = 1e-14, sing.tol = 1e-20)),
      if (!is.null(o$ddf)) list(method = "Kenward-Roger", vcov = "Kenward-Roger-Linear")
    )
  ))
  do.call(if (m$model == "gee") "geeglm" else m$model, args)
}
ddf <- function(m) if (is.null(m$options$ddf)) "Satterthwaite" else "Kenward-Roger"
column <- function(table, pattern) {
  found <- grep(pattern, names(table))
  if (length(found)) plain(table[[found[1]]])
}
as_tests <- function(table) {
  table <- as.data.frame(table)
  table <- table[!rownames(table) %in% c("(Intercept)", "Residuals", "<none>", "strata(prior)"), ]
  list(
    statistic = column(table, "^(F|LR|Chisq)"), df = column(table, "^(Df|NumDF|npar)$"),
    df_denom = column(table, "^(DenDF|Res.Df)"), p_value = column(table, "^Pr"),
    aic = column(table, "^AIC")
  )
}
case <- function(kind, m, call, want) c(m[names(m) != "want"], list(kind = kind, call = call, want = want))

terms_of <- function(m, type, test = NULL) {
  # mmrm's type 2 test of a term in two interactions depends on the coding. It is not SAS's.
  if (m$model == "mmrm" && type == 2) m$formula <- sub("+ ARMCD * AVISIT", "", m$formula, fixed = TRUE)
  # car's type 3 needs sum contrasts.
  f <- fit(m, if (m$model == "lmer") "contr.treatment" else "contr.sum")
  table <- if (m$model == "lmer") anova(f, type = type, ddf = ddf(m))
    else if (m$model == "gee") Anova(f, type = type, test.statistic = "Wald")
    else if (identical(test, "wald")) Anova(f, type = type, test.statistic = "Wald")
    else if (identical(m$options$family, "quasipoisson")) Anova(f, type = type, test.statistic = "F")
    else Anova(f, type = type)
  case("anova", m, c(list(type = type), test = test), as_tests(table))
}

dropped <- function(m) {
  f <- fit(m)
  want <- as_tests(switch(m$model, lm = drop1(f, test = "F"), lmer = drop1(f, ddf = ddf(m)), drop1(f, test = "Chisq")))
  if (m$model == "lm") want$aic <- want$aic + AIC(f) - extractAIC(f)[2]
  if (m$model == "glmer") want$aic <- NULL  # with quadrature, lme4 leaves out a constant
  case("drop1", m, setNames(list(), character()), want)
}

means <- function(m, specs, ..., contrast = NULL, regrid = FALSE) {
  options <- list(...)
  # emmeans gives t tests to two models whose own summaries have normal ones.
  own <- switch(m$model, lmer = list(lmer.df = ddf(m)), gee = , survreg = list(df = Inf))
  grid <- do.call(emmeans, c(list(fit(m), as.formula(specs)), options, own))
  if (regrid) grid <- regrid(grid)
  if (!is.null(contrast)) {
    args <- contrast
    if (identical(args$method, "trt.vs.ctrl") && is.null(args$adjust)) args$adjust <- "mvt"
    # emmeans gives t tests to two models whose own summaries have normal ones.
  own <- switch(m$model, lmer = list(lmer.df = ddf(m)), gee = , survreg = list(df = Inf))
  grid <- do.call(emmeans::contrast, c(list(grid), args))
  }
  table <- as.data.frame(summary(grid, infer = c(TRUE, !is.null(contrast))))
  want <- list(
    estimate = plain(table[[match("SE", names(table)) - 1]]), std_error = column(table, "^SE$"),
    df = column(table, "^df$"), conf_low = column(table, "lower.CL|LCL"),
    conf_high = column(table, "upper.CL|UCL"), p_value = column(table, "p.value"),
    is_simulated = identical(grid@misc$adjust, "mvt")
  )
  case("emmeans", m, list(means = c(list(specs = specs), options), contrast = contrast, regrid = regrid), want)
}

fev <- "FEV1 ~ FEV1_BL * ARMCD + RACE * AVISIT + ARMCD * AVISIT"
few <- "FEV1_BL > 45"
m <- list(
  lm = model("lm", "birthwt", "bwt ~ factor(race) * factor(smoke) * lwt + ui + log(1 + ftv) + poly(age, 2)"),
  nested = model("lm", "quine", "sqrt(Days) ~ Sex / Age + Eth * Lrn", weights = "1 + Days %% 3"),
  logged = model("lm", "quine", "log(Days + 1) ~ Eth * Age + Sex + Lrn"),
  logit = model("glm", "birthwt", "low ~ factor(race) * factor(smoke) + lwt * factor(smoke)", family = "binomial"),
  rate = model("glm", "Insurance", "Claims ~ District + Group * Age + offset(log(Holders))", family = "poisson"),
  quasi = model("glm", "quine", "Days ~ Eth * Age + Sex * Lrn", family = "quasipoisson"),
  cox = model("coxph", "veteran", "Surv(time, status) ~ celltype * factor(trt) + karno + strata(prior)"),
  weibull = model("survreg", "veteran", "Surv(time, status) ~ celltype * factor(trt) + karno"),
  gee = model("gee", "ohio", "resp ~ factor(age) * factor(smoke) | id", family = "binomial", corstr = "exchangeable"),
  glmer = model("glmer", "cbpp", "cbind(incidence, size - incidence) ~ period + size + (1 | herd)", family = "binomial", nagq = 9),
  lmer = model("lmer", "fev", paste(fev, "+ (1 | USUBJID)"), subset = few),
  lmer_kr = model("lmer", "fev", paste(fev, "+ (1 | USUBJID)"), subset = few, ddf = "kenward-roger"),
  mmrm = model("mmrm", "fev", paste(fev, "+ us(AVISIT | USUBJID)")),
  mmrm_kr = model("mmrm", "fev", paste(fev, "+ toeph(AVISIT | USUBJID)"), subset = few, ddf = "kenward-roger")
)
unstratified <- model("coxph", "veteran", "Surv(time, status) ~ celltype * factor(trt) + karno")
exposed <- model("glm", "Insurance", "Claims ~ District + Age", family = "poisson", offset = "log(Holders)")
curved <- model("lmer", "fev", "FEV1 ~ RACE * AVISIT * SEX + ARMCD * poly(FEV1_BL, 2) + (1 | USUBJID)")
empty <- model("lm", "quine", "Days ~ Age * Lrn + Sex")
tested <- replace(m, "cox", list(unstratified))  # car has no likelihood ratios with strata
with <- function(method, ...) list(method = method, ...)

cases <- c(
  lapply(tested, terms_of, 2),
  lapply(tested[names(tested) != "weibull"], terms_of, 3),
  lapply(m[c("logit", "weibull")], terms_of, 3, "wald"),
  lapply(list(m$logit, m$cox), terms_of, 2, "wald"),
  list(terms_of(empty, 2), terms_of(curved, 2)),
  lapply(m[c("lm", "logit", "rate", "cox", "weibull", "glmer", "lmer", "lmer_kr")], dropped),
  lapply(c("holm", "hochberg", "fdr", "bonferroni", "sidak", "scheffe", "none", "mvt"), function(adjust) {
    means(m$logged, "~ Age | Eth", contrast = with("pairwise", adjust = adjust))
  }),
  lapply(c("pairwise", "revpairwise", "trt.vs.ctrl", "consec", "eff", "poly"), function(method) {
    means(m$mmrm, "~ AVISIT | ARMCD", contrast = with(method))
  }),
  list(
    means(m$lm, "~ race | smoke"),
    means(m$lm, "~ race * smoke", weights = "proportional", contrast = with("pairwise")),
    means(m$lm, "~ age | race", at = list(age = c(20, 30), lwt = 120, race = c(3, 1))),
    means(m$lm, "~ 1", weights = "proportional", at = list(race = c(1, 2))),
    means(m$nested, "~ Age | Sex", type = "response", weights = "proportional"),
    means(m$nested, "~ Eth", type = "response", contrast = with("pairwise")),
    means(m$logged, "~ Age", type = "response"),
    means(m$logged, "~ Age", contrast = with(list(late = c(-1, -1, 1, 1) / 2, last = c(0, 0, -1, 1)))),
    means(empty, "~ Age | Lrn"),
    means(empty, "~ Age"),
    means(m$logit, "~ race | smoke", type = "response"),
    means(m$logit, "~ race", type = "response", contrast = with("pairwise")),
    means(m$logit, "~ smoke | race", regrid = TRUE, contrast = with("revpairwise")),
    means(m$rate, "~ Age", type = "response"),
    means(m$rate, "~ Age | Group", type = "response", offset = 0),
    means(m$rate, "~ Age", type = "response", contrast = with("trt.vs.ctrl", ref = ">35")),
    means(exposed, "~ Age", type = "response"),
    means(m$cox, "~ celltype | trt"),
    means(m$cox, "~ celltype", type = "response", contrast = with("pairwise")),
    means(m$weibull, "~ celltype", type = "response"),
    means(m$gee, "~ age | smoke", type = "response"),
    means(m$glmer, "~ period", type = "response", contrast = with("trt.vs.ctrl")),
    means(m$lmer, "~ RACE | AVISIT", contrast = with("pairwise")),
    means(m$lmer_kr, "~ ARMCD | AVISIT", weights = "proportional"),
    means(m$lmer_kr, "~ RACE", contrast = with("trt.vs.ctrl")),
    means(m$mmrm, "~ ARMCD | AVISIT"),
    means(m$mmrm_kr, "~ ARMCD | AVISIT", weights = "proportional", contrast = with("revpairwise"))
  )
)

# Five data sets that differ in a tenth of their weights stand in for imputed ones.
imputed <- lapply(1:5, function(k) transform(birthwt, lwt = ifelse(age %% 10 == k, 100 + 10 * k, lwt)))
for (own in list(model("lm", "birthwt", "bwt ~ lwt + factor(race)"),
                 model("glm", "birthwt", "low ~ lwt + factor(race)", family = "binomial"))) {
  fits <- as.mira(lapply(imputed, function(data) fit(own, data = data)))
  pooled <- pool(fits, dfcom = 185)
  want <- c(pooled$pooled[c("estimate", "ubar", "b", "df", "riv", "lambda", "fmi")], list(
    p_value = summary(pooled)$p.value,
    joint = c(mitml::testConstraints(fits$analyses, constraints = c("lwt", "`factor(race)3`"))$test),
    means = summary(emmeans(fits, "race", data = do.call(rbind, imputed)))[c("emmean", "SE")]
  ))
  want$means <- as.list(want$means)
  cases <- c(cases, list(case("pool", own, list(df_complete = 185), want)))
}

# Under independence a GEE is a GLM, whose CR3 is Mancl and DeRouen's.
for (own in list(
  model("gee", "ohio", "resp ~ age * smoke | id", family = "binomial", subset = "id %% 25 == 3"),
  model("gee", "epilepsy", "seizures ~ trt + log(baseline) + visit | id", family = "poisson")
)) {
  f <- fit(replace(own, "model", "glm"))
  errors <- sqrt(diag(clubSandwich::vcovCR(f, cluster = f$data$id, type = "CR3")))
  cases <- c(cases, list(case("sandwich", own, list(cov_type = "mancl-derouen"), list(bse = plain(errors)))))
}
store_mixed(unname(cases), "inference", c("car", "clubSandwich", "emmeans", "lmerTest", "mice", "mitml", "mmrm", "pbkrtest"))
