# Curves, tests, diagnostics, and parametric and multistate models, from survival, cmprsk and mstate.
source("tests/reference/common.R")
suppressMessages({library(cmprsk); library(mstate)})
tight <- coxph.control(eps = 1e-13, toler.chol = 1e-14, iter.max = 100)
all_cases <- list()
keep <- function(kind, set, formula, options, want) {
  if (!length(options)) names(options) <- character()
  case <- list(kind = kind, data = set, formula = formula, options = options, want = want)
  all_cases[[length(all_cases) + 1]] <<- case
}

# tests/survival_data.py makes the same two sets.
load_survival_set <- function(name) {
  if (!name %in% c("marrow", "entered")) return(load_set(name))
  if (name == "entered") {
    return(transform(pbc, entry = (id %% 3) * floor(time / 5), months = ceiling(time / 30)))
  }
  bmt <- transform(load_set("bmt"), id = seq_along(t2), tp = pmax(tp, 1))
  first <- transform(bmt, start = 0, stop = ifelse(dp == 1, tp, t2), istate = "transplant",
                     state = ifelse(dp == 1, "recovered", ifelse(d3 == 1, "failed", "censored")))
  second <- transform(bmt[bmt$dp == 1, ], start = tp, stop = t2, istate = "recovered",
                      state = ifelse(d3 == 1, "failed", "censored"))
  rows <- rbind(first, second)
  rows$istate <- factor(rows$istate, c("transplant", "recovered", "failed"))
  rows$state <- factor(rows$state, c("censored", "recovered", "failed"))
  rows[order(rows$id, rows$start), ]
}

# The arguments of an R fitter. Frequencies repeat rows, and the copies are new subjects.
arguments <- function(set, formula, options) {
  data <- load_survival_set(set)
  if (!is.null(options$subset)) data <- data[which(in_data(options$subset, data)), ]
  if (!is.null(options$freq_weights)) {
    counts <- in_data(options$freq_weights, data)
    data <- data[rep(seq_len(nrow(data)), counts), ]
    data$copy <- sequence(counts)
  }
  args <- list(as.formula(formula), data = data)
  for (name in c("weights", "id", "istate")) args[[name]] <- in_data(options[[name]], data)
  if (!is.null(args$id) && !is.null(data$copy)) args$id <- paste(args$id, data$copy)
  if (!is.null(args$weights) || isTRUE(options$robust)) args$robust <- TRUE
  for (name in intersect(names(options), c("conf_type", "conf_int", "conf_lower", "stype", "ctype",
                                           "start_time", "ties", "dist", "scale", "rho"))) {
    args[[sub("_", ".", name)]] <- options[[name]]
  }
  args
}
columns <- function(x, rows, names) lapply(names, function(n) plain(as.matrix(x[[n]])[rows, ]))
crossed <- function(f, set, formulas, ...) {
  for (formula in formulas) for (options in list(...)) f(set, formula, options)
}
with_each <- function(first, second) {
  unlist(lapply(first, function(a) lapply(second, function(b) c(a, b))), recursive = FALSE)
}
lung_weights <- list(list(), list(weights = "age / 50"), list(freq_weights = "1 + age %% 3"))
id_weights <- list(list(id = "id"), list(id = "id", weights = "1 + id %% 4 / 3"),
                   list(id = "id", freq_weights = "1 + id %% 3"))
each_tie <- list(list(ties = "efron"), list(ties = "breslow"))

curve_columns <- c(time = "time", n_risk = "n.risk", n_event = "n.event", n_censor = "n.censor",
                   survival = "surv", se = "std.err", lower = "lower", upper = "upper",
                   cumhaz = "cumhaz", cumhaz_se = "std.chaz")

km <- function(set, formula, options) {
  args <- arguments(set, sub(" + cluster(inst)", "", formula, fixed = TRUE), options)
  if (grepl("cluster", formula)) args$cluster <- args$data$inst
  # Given the id of recurrent events, R pools each event with the next end of a subject's follow-up.
  if (set == "cgd") names(args)[names(args) == "id"] <- "cluster"
  fit <- do.call(survfit, args)
  rows <- head(some_rows(length(fit$time)), -1)
  table <- unclass(fit)
  is_robust <- !is.null(options$weights) || grepl("cluster|tstart", formula)
  if (!is_robust) table$std.err <- fit$std.err * fit$surv
  names <- curve_columns
  # With other than the default estimators, R's robust errors of S and of log(S) are mixed up.
  if (is_robust && length(c(options$stype, options$ctype))) names <- names[-(6:8)]
  want <- list(size = length(fit$time), rows = rows - 1, table = columns(table, rows, names))
  if (length(names) == 10) want$quantiles <- lapply(quantile(fit), function(q) I(c(t(q))))
  if (!is_robust && is.null(options$stype)) {
    means <- rbind(summary(fit, rmean = 400)$table)
    want$rmst <- list(rmst = plain(means[, "rmean"]), se = plain(means[, "se(rmean)"]))
  }
  keep("survfit", set, formula, options, want)
}
lung_curves <- c("Surv(time, status) ~ 1", "Surv(ceiling(time / 30) * 30, status) ~ sex")
estimators <- list(list(), list(stype = 2), list(ctype = 2), list(stype = 2, ctype = 2))
do.call(crossed, c(list(km, "lung", lung_curves), with_each(lung_weights, estimators)))
for (type in c("log-log", "plain", "logit", "arcsin")) {
  km("veteran", "Surv(time, status) ~ trt + prior", list(conf_type = type, conf_int = 0.9))
}
crossed(km, "lung", lung_curves[2], list(conf_lower = "peto"), list(conf_lower = "modified"),
        list(start_time = 90))
km("lung", "Surv(time, status) ~ sex + cluster(inst)", list())
do.call(crossed, c(list(km, "entered", "Surv(entry, time, status == 2) ~ edema > 0"), id_weights))
do.call(crossed, c(list(km, "cgd", "Surv(tstart, tstop, status) ~ treat"), id_weights))

aj <- function(set, formula, options) {
  args <- arguments(set, formula, options)
  fit <- do.call(survfit, args)
  rows <- some_rows(length(fit$time))
  groups <- if (is.null(fit$strata)) 0 * fit$time else rep(seq_along(fit$strata) - 1, fit$strata)
  names <- c(probability = "pstate", se = "std.err", n_risk = "n.risk")
  keep("states", set, formula, options, list(
    states = sub("(s0)", "event-free", fit$states, fixed = TRUE), curves = groups[rows],
    times = fit$time[rows], table = columns(fit, rows, names)
  ))
}
causes <- c("Surv(months, factor(status)) ~ 1", "Surv(entry, time, factor(status)) ~ sex")
do.call(crossed, c(list(aj, "entered", causes), id_weights))
marrow_curves <- c("Surv(start, stop, state) ~ 1", "Surv(start, stop, state) ~ group")
do.call(crossed, c(list(aj, "marrow", marrow_curves), with_each(id_weights, list(list(istate = "istate")))))
aj("marrow", marrow_curves[1], list(id = "id"))
aj("marrow", marrow_curves[2], list(id = "id", istate = "istate", start_time = 16))
aj("marrow", marrow_curves[1], list(id = "id", istate = "istate", start_time = 20))

log_rank <- function(set, formula, options) {
  test <- do.call(survdiff, arguments(set, formula, options))
  keep("survdiff", set, formula, options, list(
    statistic = test$chisq, pvalue = test$pvalue, cov = unname(test$var),
    observed = plain(rowSums(cbind(test$obs))), expected = plain(rowSums(cbind(test$exp)))
  ))
}
comparisons <- c("Surv(time, status) ~ ph.ecog", "Surv(ceiling(time / 60), status) ~ sex + strata(inst)")
rhos <- list(list(), list(rho = 1), list(rho = -0.5))
do.call(crossed, c(list(log_rank, "lung", comparisons), with_each(lung_weights[-2], rhos)))

for (time in c("time", "months")) for (rho in c(0, 1)) for (within in c("", " + strata(sex)")) {
  data <- load_survival_set("entered")
  strata <- if (nzchar(within)) data$sex else rep(1, nrow(data))
  tests <- cuminc(data[[time]], data$status, data$edema, strata, rho = rho)$Tests
  formula <- sprintf("Surv(%s, status) ~ edema%s", time, within)
  keep("gray", "entered", formula, list(rho = rho, censored = 0), list(statistic = plain(tests[, "stat"])))
}

cox <- function(set, formula, options) {
  args <- c(arguments(set, formula, options), list(model = TRUE, x = TRUE, control = tight))
  fit <- do.call(coxph, args)
  want <- list()
  if (is.null(options$weights)) {  # R's test changes with the unit of sampling weights
    for (transform in c("km", "rank", "identity", "log")) {
      want$zph[[transform]] <- plain(cox.zph(fit, transform)$table[, "chisq"])
    }
    want$by_column <- plain(cox.zph(fit, terms = FALSE)$table[, "chisq"])
  }
  if (is.null(options$freq_weights)) {
    for (type in c("schoenfeld", if (is.null(options$weights)) "scaledsch")) {
      want$squares[[type]] <- plain(colSums(resid(fit, type)^2))
    }
    want$squares$dfbetas <- plain(colSums(resid(fit, "dfbetas")^2))
  }
  new <- load_survival_set(set)[c(2, 5), ]
  curves <- lapply(1:2, function(i) unclass(survfit(fit, new[i, ])))
  want$curves <- lapply(curves, function(curve) {
    rows <- some_rows(length(curve$time))
    curve$std.err <- curve$std.err * curve$surv
    list(rows = rows - 1, table = columns(curve, rows, curve_columns[c(1, 2, 5:9)]))
  })
  keep("cox", set, formula, options, want)
}
lung_models <- c("Surv(time, status) ~ age + factor(pmin(ph.ecog, 2)) + sex",
                 "Surv(ceiling(time / 30), status) ~ age + wt.loss + strata(sex)")
heart_models <- c("Surv(start, stop, event) ~ age + transplant",
                  "Surv(start, stop, event) ~ age + year + transplant + strata(surgery)")
do.call(crossed, c(list(cox, "lung", lung_models), with_each(lung_weights, each_tie)))
do.call(crossed, c(list(cox, "heart", heart_models), with_each(id_weights, each_tie)))

for (formula in heart_models) {
  fit <- coxph(as.formula(formula), heart, control = tight)
  curve <- unclass(survfit(fit, heart[heart$id == 25, ], id = id))
  curve$std.err <- curve$std.err * curve$surv
  rows <- some_rows(length(curve$time))
  keep("path", "heart", formula, list(), list(rows = rows - 1, table = columns(curve, rows, curve_columns[c(1, 5:9)])))
}

timed <- function(set, formula, options) {
  args <- arguments(set, formula, options)
  fit <- do.call(coxph, c(args, list(control = tight, tt = function(x, t, ...) x * log(t + 20))))
  keep("tt", set, formula, options, list(
    params = plain(coef(fit)), bse = plain(sqrt(diag(vcov(fit)))), llf = fit$loglik[2]
  ))
}
lung_timed <- c("Surv(time, status) ~ tt(age) + age + sex + tt(sex)",
                "Surv(ceiling(time / 30), status) ~ ph.karno + tt(ph.karno) + strata(sex)")
do.call(crossed, c(list(timed, "lung", lung_timed), with_each(lung_weights[-2], each_tie)))
heart_timed <- "Surv(start, stop, event) ~ age + transplant + tt(age) + strata(surgery) + cluster(id)"
weighted <- list(list(), list(weights = "1 + id %% 4 / 3"))
do.call(crossed, c(list(timed, "heart", heart_timed), with_each(weighted, each_tie)))

for (ties in c("exact", "efron")) {
  formula <- "status ~ rx + I(time / 50) + strata(litter)"
  fit <- clogit(as.formula(formula), rats, method = ties, control = tight)
  keep("clogit", "rats", formula, list(ties = ties), list(
    params = plain(coef(fit)), bse = plain(sqrt(diag(vcov(fit)))), llf = fit$loglik[2]
  ))
}

parametric <- function(set, formula, options) {
  args <- arguments(set, formula, options)
  args$control <- survreg.control(maxiter = 200, rel.tolerance = 1e-14)
  fit <- do.call(survreg, c(args, model = TRUE))
  errors <- sqrt(diag(vcov(fit)))
  want <- list(params = plain(coef(fit)), errors = plain(errors), scale = plain(fit$scale),
               loglik = plain(fit$loglik), aic = AIC(fit))
  if (is.null(options$freq_weights)) {
    rows <- some_rows(nrow(fit$y))
    quantile <- predict(fit, type = "quantile", p = 0.3, se.fit = TRUE)
    response <- predict(fit, se.fit = TRUE)
    want$rows <- list(at = rows - 1, fit = plain(response$fit[rows]), se = plain(response$se.fit[rows]),
                      quantile = plain(quantile$fit[rows]), quantile_se = plain(quantile$se.fit[rows]))
    # For an interval, R misplaces the saturated model and has the scale's score in the wrong sign.
    rows <- rows[fit$y[rows, ncol(fit$y)] != 3]
    want$rows$points <- rows - 1
    for (type in c("response", "deviance", "working")) {
      want$residuals[[type]] <- plain(resid(fit, type)[rows])
    }
    want$dfbeta <- plain(resid(fit, "dfbeta", weighted = TRUE)[rows, ])
  }
  keep("survreg", set, formula, options, want)
}
censorings <- c(
  "Surv(time, status) ~ age + sex",
  "Surv(time, status, type = 'left') ~ age + factor(sex)",
  paste("Surv(ifelse(time < 100, NA, ifelse(age %% 2 == 0, time, 50 * floor(time / 50))),",
        "ifelse(status == 1 & time >= 100, NA, ifelse(age %% 2 == 0, time, 50 * floor(time / 50) + 50)),",
        "type = 'interval2') ~ age + sex")
)
laws <- lapply(c("weibull", "exponential", "lognormal", "loglogistic", "gaussian", "logistic", "extreme"),
               function(dist) list(dist = dist))
do.call(crossed, c(list(parametric, "lung", censorings), laws))
do.call(crossed, c(list(parametric, "lung", c(censorings[2], "Surv(time, status) ~ age + strata(sex)")),
                   with_each(lung_weights, laws[c(1, 3)])))
parametric("lung", censorings[3], lung_weights[[3]])
parametric("lung", "Surv(time, status) ~ sex + cluster(inst)", list())
parametric("lung", "Surv(time, status) ~ sex", list(scale = 0.8))

subdistribution <- function(set, formula, options) {
  args <- arguments(set, formula, options)
  data <- args$data
  data$subject <- args$id
  left <- sub(" ~.*", "", formula)
  right <- sub(".*~ ", "", formula)
  expanded <- finegray(as.formula(paste(left, "~ . +", if (grepl("strata", right)) "strata(sex)" else 1)),
                       data[c("entry", "time", "months", "status", "age", "bili", "sex", "subject")],
                       etype = "2", id = subject)
  if (is.null(expanded$sex)) expanded$sex <- data$sex[match(expanded$subject, data$subject)]
  fit <- coxph(as.formula(paste("Surv(fgstart, fgstop, fgstatus) ~", right)), expanded, weights = fgwt,
               cluster = subject, ties = options$ties, control = tight)
  keep("finegray", set, formula, c(options, etype = 2), list(
    params = plain(coef(fit)), bse = plain(sqrt(diag(vcov(fit))))
  ))
}
incidences <- c("Surv(months, factor(status)) ~ age + log(bili)",
                "Surv(months, factor(status)) ~ age + log(bili) + strata(sex)",
                "Surv(entry, time, factor(status)) ~ age + log(bili)")
do.call(crossed, c(list(subdistribution, "entered", incidences), with_each(id_weights[-2], each_tie)))
for (time in c("time", "months")) for (cause in 1:2) {
  data <- load_survival_set("entered")
  fit <- crr(data[[time]], data$status, cbind(data$age, log(data$bili)), failcode = cause,
             gtol = 1e-13, maxiter = 100)
  curve <- predict(fit, cbind(50, log(2)))
  keep("finegray", "entered", sprintf("Surv(%s, status) ~ age + log(bili)", time),
       list(etype = cause, method = "fine-gray"),
       list(params = plain(fit$coef), bse = plain(sqrt(diag(fit$var))), curve = curve[some_rows(nrow(curve)), ]))
}

transitions <- function(set, formula, options) {
  args <- c(arguments(set, formula, options), list(control = tight, model = TRUE))
  args$robust <- !is.null(options$weights)
  fit <- do.call(coxph, args)
  want <- list(params = plain(coef(fit)), bse = plain(sqrt(diag(vcov(fit)))), llf = fit$loglik[2])
  new <- data.frame(z1 = 25, z10 = 0, z8 = 1)
  if (!grepl("strata", formula)) {
    curve <- survfit(fit, new, stype = 1, ctype = 1)
    rows <- some_rows(sum(curve$time < 100))
    want$curve <- list(times = curve$time[rows], probability = curve$pstate[rows, 1, ])
  }
  keep("multistate", set, formula, options, want)
}
marrow_models <- c("Surv(start, stop, state) ~ z1 + z10", "Surv(start, stop, state) ~ z1 + z10 + strata(z8)")
do.call(crossed, c(list(transitions, "marrow", marrow_models),
                   with_each(with_each(id_weights, each_tie), list(list(istate = "istate")))))

# mstate, from the wide data, forwards and at a fixed horizon.
wide <- transform(load_set("bmt"), tp = ifelse(dp == 1, pmax(tp, 1), t2))
moves <- trans.illdeath()
long <- expand.covs(msprep(c(NA, "tp", "t2"), c(NA, "dp", "d3"), wide, moves, keep = c("z1", "z10")),
                    c("z1", "z10"), longnames = FALSE)
for (terms in c("1", "z1 + z10")) {
  expanded <- if (terms == "1") "" else paste("+", paste0(c("z1.", "z10."), rep(1:3, each = 2), collapse = " + "))
  fit <- coxph(as.formula(paste("Surv(Tstart, Tstop, status) ~ strata(trans)", expanded)), long,
               ties = "breslow", control = tight)
  new <- data.frame(trans = 1:3, strata = 1:3, z1 = 25, z10 = 0)
  attr(new, "trans") <- moves
  class(new) <- c("msdata", "data.frame")
  new <- expand.covs(new, c("z1", "z10"), longnames = FALSE)
  hazards <- if (terms == "1") msfit(fit, trans = moves) else msfit(fit, new, trans = moves)
  want <- lapply(c(forward = "forward", horizon = "fixedhorizon"), function(direction) {
    table <- probtrans(hazards, if (direction == "forward") 10 else 100, direction)[[1]]
    unname(as.matrix(table[some_rows(sum(table$time < 100)), ]))
  })
  keep("mstate", "marrow", paste("Surv(start, stop, state) ~", terms),
       list(id = "id", istate = "istate", ties = "breslow"), want)
}

pieces <- survSplit(Surv(start, stop, event) ~ id + age, heart, cut = c(5, 36, 300), episode = "period")
keep("split", "heart", "Surv(start, stop, event) ~ id + age", list(), as.list(pieces))
patients <- cgd[!duplicated(cgd$id, fromLast = TRUE), c("id", "tstop")]
names(patients)[2] <- "end"
visits <- transform(cgd, day = tstop - 3 * enum, value = ifelse(id %% 5 == 0, NA, height + enum))
merged <- tmerge(patients, patients, id, tstop = end)
merged <- tmerge(merged, cgd, id, infection = event(tstop, status), count = cumevent(tstop, status))
merged <- tmerge(merged, visits, id, level = tdc(day, value), seen = tdc(day), total = cumtdc(day, enum, 0))
keep("tmerge", "cgd", "", list(), as.list(merged))

store_mixed(all_cases, "survival", c("survival", "cmprsk", "mstate"))
