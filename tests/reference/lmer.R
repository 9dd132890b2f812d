source("tests/reference/common.R")
suppressMessages(library(lme4))

# `start` is for R alone.
case <- function(set, formula, ..., start = NULL, profile = FALSE) {
  options <- list(...)
  data <- load_mixed_set(set)
  args <- list(as.formula(formula), data, REML = !isFALSE(options$reml), control = tight_lmer())
  args$weights <- in_data(options$weights, data)
  fit <- do.call(lmer, c(args, list(start = start)))
  want <- lme4_answers(fit, formula, vcov(fit), profile)
  table <- coef(summary(lmerTest::as_lmerModLmerTest(fit)))
  want$scale <- sigma(fit)^2
  want$df <- plain(table[, "df"])
  want$pvalues <- plain(table[, "Pr(>|t|)"])
  mixed_case(set, formula, options, want)
}

slope <- "Reaction ~ Days + (Days | Subject)"

cases <- list(
  case("sleepstudy", "Reaction ~ Days + (1 | Subject)", profile = TRUE),
  case("sleepstudy", slope, profile = TRUE),
  case("sleepstudy", slope, reml = FALSE),
  case("sleepstudy", "Reaction ~ Days + (Days || Subject)"),
  case("sleepstudy", "Reaction ~ Days + (1 | Subject) + (0 + Days | Subject)", reml = FALSE),
  case("sleepstudy", "Reaction ~ Days + (0 + Days | Subject)"),
  case("sleepstudy", slope, weights = "1 / (1 + Days)"),
  case("sleepstudy", "Reaction ~ Days + (1 | Subject)", weights = "1 + Days %% 3", reml = FALSE),
  case("sleepstudy", "Reaction ~ Days + offset(10 * sqrt(Days)) + (Days | Subject)"),
  case("sleepstudy", "Reaction ~ I(Days + 2000) + (1 | Subject)"),
  case("sleepstudy", "Reaction ~ Days + I(Days^2) + (Days + I(Days^2) | Subject)"),
  case("Penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)", profile = TRUE),
  case("Penicillin", "diameter ~ 1 + (1 | sample) + (1 | plate)", reml = FALSE),
  case("Pastes", "strength ~ 1 + (1 | batch/cask)"),
  case("Pastes", "strength ~ 1 + (1 | sample) + (1 | batch)", reml = FALSE),
  case("cake", "angle ~ recipe * temperature + (1 | recipe:replicate)"),
  case("cake", "angle ~ recipe + temp + (1 | replicate/recipe)"),
  case("Dyestuff", "Yield ~ 1 + (1 | Batch)", profile = TRUE),
  case("Dyestuff2", "Yield ~ 1 + (1 | Batch)"),
  case("Dyestuff2", "Yield ~ 1 + (1 | Batch)", reml = FALSE),
  case("Orthodont", "distance ~ age * Sex + (age | Subject)"),
  case("dietox", "Weight ~ Time + Cu + Evit + (Time | Pig)"),
  case("dietox", "Weight ~ Time + Feed + (1 | Litter/Pig)"),
  case("dietox", "Weight ~ Time + (Time | Pig) + (1 | Time)"),
  case("dietox", "Weight ~ Time + (Time | Litter/Pig)", reml = FALSE),
  case("spruce", "logsize ~ ozone + log(time) + (log(time) | id)"),
  case("spruce", "logsize ~ ozone + wave + (wave | id) + (1 | time)"),
  case("grouseticks", "log(1 + TICKS) ~ cHEIGHT + (1 | YEAR/LOCATION/BROOD)"),
  case("InstEval", "y ~ service + (1 | s) + (1 | d)"),
  case("InstEval", "y ~ service + (1 | s) + (1 | d) + (1 | dept)")
)
store_mixed(cases, "lmer", c("lme4", "lmerTest"))
