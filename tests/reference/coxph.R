source("tests/reference/common.R")

case <- function(set, formula, ...) {
  options <- list(...)
  data <- load_set(set)
  if (!is.null(options$subset)) data <- data[which(in_data(options$subset, data)), ]
  if (!is.null(options$freq_weights)) {
    data <- data[rep(seq_len(nrow(data)), in_data(options$freq_weights, data)), ]
  }
  ties <- if (is.null(options$ties)) "efron" else options$ties
  args <- list(as.formula(formula), data = data, ties = ties, model = TRUE, x = TRUE,
               control = coxph.control(eps = 1e-13, toler.chol = 1e-14, iter.max = 100))
  args$weights <- in_data(options$weights, data)
  args$id <- in_data(options$id, data)
  if (!is.null(options$weights) || isTRUE(options$robust)) args$robust <- TRUE
  fit <- do.call(coxph, args)
  if (!is.null(fit$rscore) && grepl("offset", formula)) {
    # R's robust score test forgets the offset. Its score residuals at zero do not.
    null <- do.call(coxph, modifyList(args, list(control = coxph.control(iter.max = 0))))
    u <- rowsum(resid(null, "score"), null$model[["(cluster)"]])
    fit$rscore <- colSums(u) %*% solve(crossprod(u), colSums(u))
  }
  want <- list(
    params = plain(coef(fit)), bse = plain(sqrt(diag(vcov(fit)))), nobs = fit$n,
    n_events = fit$nevent, loglik = plain(fit$loglik), aic = AIC(fit), bic = BIC(fit),
    tests = plain(c(2 * diff(fit$loglik), fit$wald.test, fit$score, fit$rscore)),
    concordance = plain(fit$concordance[c("concordance", "std")])
  )
  has_curves <- !grepl("* strata", formula, fixed = TRUE)  # R gives none for such interactions
  if (has_curves) {
    base <- suppressWarnings(basehaz(fit))
    at <- some_rows(nrow(base))
    want$basehaz <- list(size = nrow(base), rows = at - 1, time = base$time[at], hazard = base$hazard[at])
  }
  if (is.null(options$freq_weights)) {
    rows <- some_rows(fit$n)
    new <- data[rownames(fit$model)[rows], ]
    lp <- predict(fit, new, se.fit = TRUE)
    want$rows <- list(
      at = rows - 1, lp = plain(predict(fit, new)), lp_se = plain(lp$se.fit),
      martingale = plain(resid(fit)[rows]), deviance = plain(resid(fit, "deviance")[rows])
    )
    if (ties != "exact") for (type in c("score", "dfbeta")) {
      want$rows[[type]] <- plain(as.matrix(resid(fit, type))[rows, , drop = FALSE])
    }
    if (has_curves && ties != "exact" && !grepl("offset", formula)) {
      want$rows$expected <- plain(predict(fit, new, type = "expected"))
    }
  }
  list(data = set, formula = formula, options = options, want = want)
}

lung_model <- "Surv(time, status) ~ age + sex + ph.ecog"
heart_model <- "Surv(start, stop, event) ~ age + year + surgery + transplant"
cases <- list(
  case("lung", lung_model),
  case("lung", lung_model, ties = "breslow"),
  case("lung", lung_model, ties = "exact"),
  case("lung", lung_model, robust = TRUE),
  case("lung", lung_model, weights = "1 + age %% 3"),
  case("lung", lung_model, weights = "age / 50", ties = "breslow"),
  case("lung", lung_model, freq_weights = "1 + age %% 3"),
  case("lung", lung_model, freq_weights = "1 + age %% 2", ties = "exact"),
  case("lung", lung_model, freq_weights = "1 + age %% 3", weights = "sex / 3"),
  case("lung", "Surv(time, status) ~ ns(age, df = 3) + wt.loss + strata(sex)"),
  case("lung", "Surv(time, status) ~ age * strata(sex) + meal.cal"),
  case("lung", "Surv(time, status) ~ sex + offset(age / 50) + cluster(inst)"),
  case("lung", "Surv(ceiling(time / 100), status) ~ age + sex", ties = "exact"),
  case("lung", "Surv(ceiling(time / 100), status) ~ age + sex + cluster(inst)", weights = "age / 9"),
  case("lung", "Surv(time, status) ~ sex + log(ph.karno)", subset = "age > 55 & ph.ecog < 3"),
  case("veteran", "Surv(time, status) ~ trt + celltype + karno + diagtime + age + prior"),
  case("veteran", "Surv(time, status) ~ karno * trt + strata(celltype, prior)", ties = "exact"),
  case("veteran", "Surv(time, status) ~ karno + I(karno^2) + strata(celltype) + strata(trt)"),
  case("ovarian", "Surv(futime, fustat) ~ age + factor(rx) + resid.ds"),
  case("pbc", "Surv(time, status == 2) ~ age + edema + log(bili) + log(protime) + log(albumin)"),
  case("pbc", "Surv(time, status > 0) ~ sex + factor(stage) + bs(albumin, df = 4) + chol"),
  case("heart", heart_model),
  case("heart", heart_model, ties = "breslow"),
  case("heart", "Surv(start, stop, event) ~ age * transplant + strata(surgery) + cluster(id)"),
  case("heart", heart_model, weights = "1 + id %% 4", id = "id"),
  case("cgd", "Surv(tstart, tstop, status) ~ treat + inherit + steroids", id = "id"),
  case("cgd", "Surv(tstart, tstop, status) ~ treat + age + strata(hos.cat) + cluster(id)"),
  case("bladder2", "Surv(start, stop, event) ~ rx + size + number + strata(enum) + cluster(id)"),
  case("bladder2", "Surv(start, stop, event) ~ rx + size", freq_weights = "1 + id %% 3"),
  case("nwtco", "Surv(edrel, rel) ~ factor(histol) + factor(stage) + I(age / 12)",
       subset = "rel == 1 | in.subcohort", weights = "ifelse(rel == 1, 1, 6)"),
  case("kidney", "Surv(time, status) ~ age + sex + disease + cluster(id)"),
  case("rats", "Surv(time, status) ~ rx + strata(litter)", ties = "exact"),
  case("retinopathy", "Surv(futime, status) ~ trt * type + risk + cluster(id)"),
  case("colon", "Surv(time, status) ~ rx + nodes + obstruct + strata(etype) + cluster(id)"),
  case("bmt", "Surv(t2, d3) ~ factor(group) + z8 + I(z1 - 28) * I(z2 - 28)", ties = "breslow")
)
store(cases, "coxph")
