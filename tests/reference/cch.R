source("tests/reference/common.R")

# R is given the sample and the cohort's size. The tests give medmodels the whole cohort as well.
case <- function(set, formula, subcoh, method, stratum = NULL, robust = FALSE) {
  cohort <- load_set(set)
  response <- in_data(sub("~.*", "", formula), cohort)
  died <- response[, "status"] == 1
  drawn <- in_data(subcoh, cohort)
  strata <- if (is.null(stratum)) rep(1, nrow(cohort)) else in_data(stratum, cohort)
  kept <- died | drawn
  data <- cohort[kept, ]
  args <- list(as.formula(formula), data, drawn[kept], which(kept), cohort.size = nrow(cohort),
               method = method, robust = robust)
  if (!is.null(stratum)) args[c("stratum", "cohort.size")] <- list(strata[kept], table(strata))
  fit <- do.call(cch, args)

  # cch has no predictions. These are coxph's at its estimates, with the non-cases weighted.
  weights <- ifelse(died, 1, ave(!died, strata, FUN = sum) / ave(drawn & !died, strata, FUN = sum))
  weighted <- do.call(coxph, list(as.formula(formula), data, weights = weights[kept], model = TRUE,
                                  init = coef(fit), control = coxph.control(iter.max = 0)))
  base <- suppressWarnings(basehaz(weighted, centered = FALSE))
  want <- list(
    params = plain(coef(fit)), cov = unname(vcov(fit)), nobs = sum(kept), n_events = sum(died),
    hazard = plain(base$hazard[some_rows(nrow(base))]), times = some_rows(nrow(base)) - 1,
    martingale = plain(resid(weighted)[some_rows(sum(kept))]), rows = some_rows(sum(kept)) - 1
  )
  options <- list(subcoh = subcoh, method = method, stratum = stratum, robust = robust)
  list(data = set, formula = formula, options = options, sizes = plain(table(strata)), want = want)
}

every_method <- function(set, formula, subcoh, stratum) {
  c(lapply(c("Prentice", "SelfPrentice", "LinYing"), function(m) case(set, formula, subcoh, m)),
    list(case(set, formula, subcoh, "LinYing", robust = TRUE)),
    lapply(c("I.Borgan", "II.Borgan"), function(m) case(set, formula, subcoh, m, stratum)))
}

store(c(
  every_method("nwtco", "Surv(edrel, rel) ~ factor(stage) + factor(histol) + I(age / 12)",
               "in.subcohort", "instit"),
  every_method("nwtco", "Surv(ceiling(edrel / 365), rel) ~ histol * stage + log(age + 1)",
               "seqno %% 11 == 0 | (instit == 2 & seqno %% 3 == 0)", "instit + 2 * study"),
  every_method("nwtco", "Surv(30 * age, 30 * age + edrel, rel) ~ histol + factor(stage)",
               "in.subcohort", "stage"),
  every_method("pbc", "Surv(time, status == 2) ~ log(bili) + age + edema", "id %% 3 == 1", "sex"),
  list(case("nwtco", "Surv(edrel, rel) ~ histol", "in.subcohort", "Prentice"))
), "cch")
