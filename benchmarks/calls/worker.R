# R's survival and cmprsk. Each function prepares, and returns the call to time.
suppressMessages({library(survival); library(cmprsk); library(jsonlite)})
source("benchmarks/timing.R")

cox <- Surv(time, status) ~ x1 + x2 + x3
moves <- Surv(start, stop, state) ~ x1 + treated
shown <- function(x) {
  capture.output(print(x))
  x
}
printed <- function(fit) {
  shown(summary(fit))
  fit
}
with_states <- function(d) transform(d, state = factor(state))
timed <- function(d, formula) {
  function() tail(coef(printed(coxph(formula, d, tt = function(x, t, ...) x * log(t)))), 1)
}

calls <- list(
  km = function(d) function() shown(survfit(Surv(time, status) ~ arm, d))$surv[6],
  km_weighted = function(d) function() {
    shown(survfit(Surv(time, status) ~ arm, d, weights = weight, robust = TRUE))$std.err[16]
  },
  km_at = function(d) function() {
    curves <- survfit(Surv(time, status) ~ arm, d)
    quantile(curves)
    summary(curves, c(365, 730), rmean = 1000)$surv[1]
  },
  aj = function(d) function() shown(survfit(Surv(time, factor(cause)) ~ arm, d))$std.err[16, 1],
  log_rank = function(d) function() shown(survdiff(Surv(time, status) ~ arm + strata(treated), d))$chisq,
  gray = function(d) function() shown(cuminc(d$time, d$cause, d$arm)$Tests)[1, 1],
  schoenfeld = function(d) {
    fit <- coxph(cox, d, x = TRUE)
    function() max(resid(fit, "schoenfeld"))
  },
  dfbeta = function(d) {
    fit <- coxph(cox, d, x = TRUE)
    function() max(resid(fit, "dfbeta"))
  },
  zph = function(d) {
    fit <- coxph(cox, d, x = TRUE)
    function() cox.zph(fit)$table[4, 1]
  },
  cox_curves = function(d) {
    fit <- coxph(cox, d, model = TRUE)
    function() survfit(fit, d[1:5, ])$lower[21, 1]
  },
  tt = function(d) timed(d, update(cox, ~ . + treated + tt(treated))),
  tt_continuous = function(d) timed(d, update(cox, ~ . + tt(x1))),
  clogit = function(d) function() coef(printed(clogit(case ~ x1 + x2 + x3 + strata(set), d)))[1],
  weibull = function(d) function() printed(survreg(cox, d))$scale,
  lognormal = function(d) function() {
    printed(survreg(Surv(low, high, type = "interval2") ~ x1 + x2 + x3, d, dist = "lognormal"))$scale
  },
  quantiles = function(d) {
    fit <- survreg(cox, d)
    function() predict(fit, d, type = "quantile", p = 0.25, se.fit = TRUE)$se.fit[1]
  },
  rates = function(d) function() {
    sqrt(vcov(printed(coxph(Surv(start, stop, status) ~ x1 + treated, d, id = id, ties = "breslow")))[1])
  },
  finegray = function(d) function() {
    rows <- finegray(Surv(time, factor(cause)) ~ x1 + x2 + x3 + id, d)
    formula <- Surv(fgstart, fgstop, fgstatus) ~ x1 + x2 + x3 + cluster(id)
    coef(printed(coxph(formula, rows, weights = fgwt, ties = "breslow")))[1]
  },
  multistate = function(d) {
    d <- with_states(d)
    function() printed(coxph(moves, d, id = id, ties = "breslow", robust = FALSE))$loglik[2]
  },
  transitions = function(d) {
    fit <- coxph(moves, with_states(d), id = id, ties = "breslow", model = TRUE)
    function() max(summary(survfit(fit, d[1, ], stype = 1), 100)$pstate)
  },
  split = function(d) function() nrow(survSplit(cox, d, cut = 1:10 * 180)),
  tmerge = function(d) {
    patients <- aggregate(list(end = d$stop), d["id"], max)
    function() {
      rows <- tmerge(patients, patients, id, tstop = end)
      nrow(tmerge(rows, d, id, ill = event(stop, status), since = tdc(start, x1)))
    }
  }
)
calls$km_million <- calls$km

arguments <- commandArgs(trailingOnly = TRUE)
if (arguments[1] %in% names(calls)) {
  job <- read_json(file.path(arguments[2], "job.json"))
  found <- repeat_call(calls[[arguments[1]]](read_frame(job, arguments[2])), job$budgets)
  cat(min(found$seconds), format(found$result, digits = 12))
}
