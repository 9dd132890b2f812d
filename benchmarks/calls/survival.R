# R's survival and cmprsk. Each call returns its number to check.
suppressMessages({library(survival); library(cmprsk)})

cox <- Surv(time, status) ~ x1 + x2 + x3
km <- Surv(time, status) ~ arm
timed <- function(formula, d) {
  tail(coef(summarised(coxph(formula, d, tt = function(x, t, ...) x * log(t)))), 1)
}
moves <- function(d) {
  d$state <- factor(d$state, c("censored", "mild", "severe", "dead"))
  coxph(Surv(start, stop, state) ~ x1 + treated, d, id = id, ties = "breslow", robust = FALSE,
        model = TRUE)
}

calls <- list(
  km = function(d) shown(survfit(km, d))$surv[6],
  km_weighted = function(d) shown(survfit(Surv(time, status) ~ arm, d, weights = weight, robust = TRUE))$std.err[16],
  km_at = function(d) {
    quantile(curves <- survfit(km, d))
    summary(curves, c(365, 730), rmean = 1000)$surv[1]
  },
  aj = function(d) shown(survfit(Surv(time, factor(cause)) ~ arm, d))$std.err[16, 1],
  log_rank = function(d) shown(survdiff(Surv(time, status) ~ arm + strata(treated), d))$chisq,
  gray = function(d) shown(cuminc(d$time, d$cause, d$arm)$Tests)[1, 1],
  schoenfeld = function(d) max(resid(coxph(cox, d, x = TRUE), "schoenfeld")),
  dfbeta = function(d) max(resid(coxph(cox, d, x = TRUE), "dfbeta")),
  zph = function(d) cox.zph(coxph(cox, d, x = TRUE))$table[4, 1],
  cox_curves = function(d) survfit(coxph(cox, d, model = TRUE), d[1:5, ])$lower[21, 1],
  tt = function(d) timed(Surv(time, status) ~ x1 + x2 + x3 + treated + tt(treated), d),
  tt_continuous = function(d) timed(Surv(time, status) ~ x1 + x2 + x3 + tt(x1), d),
  clogit = function(d) summarised(clogit(case ~ x1 + x2 + x3 + strata(set), d))$loglik[2],
  weibull = function(d) summarised(survreg(cox, d))$scale,
  lognormal = function(d) {
    summarised(survreg(Surv(low, high, type = "interval2") ~ x1 + x2 + x3, d, dist = "lognormal"))$scale
  },
  quantiles = function(d) predict(survreg(cox, d), d, type = "quantile", p = 0.25, se.fit = TRUE)$se.fit[1],
  rates = function(d) {
    sqrt(vcov(summarised(coxph(Surv(start, stop, status) ~ x1 + treated, d, id = id, ties = "breslow")))[1])
  },
  finegray = function(d) {
    rows <- finegray(Surv(time, factor(cause)) ~ x1 + x2 + x3 + id, d)
    formula <- Surv(fgstart, fgstop, fgstatus) ~ x1 + x2 + x3 + cluster(id)
    coef(summarised(coxph(formula, rows, weights = fgwt, ties = "breslow")))[1]
  },
  crr = function(d) summarised(crr(d$time, d$cause, d[c("x1", "x2", "x3")]))$coef[1],
  multistate = function(d) summarised(moves(d))$loglik[2],
  transitions = function(d) max(summary(survfit(moves(d), d[1, ], stype = 1), 100)$pstate),
  split = function(d) nrow(survSplit(cox, d, cut = 1:10 * 180)),
  tmerge = function(d) {
    patients <- d[seq(3, nrow(d), 3), ]
    rows <- tmerge(patients, patients, id, tstop = stop)
    nrow(tmerge(rows, d, id, ill = event(stop, status), since = tdc(start, x1)))
  }
)
