# Gamma frailties and penalised splines from survival, and kernel hazards from muhaz.
source("tests/reference/common.R")
library(muhaz)
tight <- coxph.control(eps = 1e-12, toler.chol = 1e-14, iter.max = 500, outer.max = 100)
case <- function(kind, set, formula, options, want) c(list(kind = kind), mixed_case(set, formula, options, want))

gamma <- function(set, fixed, group, ties = "efron") {
  fit_at <- function(theta) {
    term <- sprintf("frailty(%s, theta = %.15g, sparse = FALSE)", group, theta)
    coxph(as.formula(paste(fixed, "+", term)), load_set(set), ties = ties, control = tight)
  }
  best <- optimize(function(theta) fit_at(theta)$history[[1]]$c.loglik, c(0.001, 3), maximum = TRUE, tol = 1e-8)
  coefs <- coef(fit_at(best$maximum))
  own <- startsWith(names(coefs), "gamma:")
  case("gamma", set, paste(fixed, "|", group), list(ties = ties), list(
    params = plain(coefs[!own]), effects = plain(head(coefs[own], 5)), variance = best$maximum, llf = best$objective
  ))
}

spline <- function(set, formula, options = list()) {
  data <- load_set(set)
  exact <- gsub("pspline\\(([^()]*(df = [1-9][.0-9]*|^x)|[a-z.]+)\\)", "pspline(\\1, eps = 1e-9)", formula)
  fit <- do.call(coxph, c(list(as.formula(exact), data, control = tight, model = TRUE), options))
  rows <- some_rows(fit$n)
  terms <- predict(fit, type = "terms", se.fit = TRUE)
  smooth <- startsWith(colnames(terms$fit), "pspline")
  linear <- !startsWith(names(coef(fit)), "ps(")
  case("spline", set, formula, options, list(
    params = plain(coef(fit)[linear]), bse = plain(sqrt(diag(fit$var))[linear]), llf = fit$loglik[2],
    df = I(fit$df[smooth]), aic = AIC(fit), rows = rows - 1, resid = plain(resid(fit)[rows]),
    curve = plain(terms$fit[rows, which(smooth)[1]]), se = plain(terms$se.fit[rows, which(smooth)[1]])
  ))
}

kernel <- function(set, time, event, bandwidth, boundary) {
  data <- load_set(set)
  data <- data.frame(time = in_data(time, data), event = in_data(event, data))
  data <- data[order(data$time, -data$event), ]  # events before the censorings that they tie with
  limits <- c(0, sort(data$time, TRUE)[10])
  args <- list(data$time, data$event, min.time = 0, max.time = limits[2], b.cor = boundary, n.est.grid = 21)
  fit <- do.call(muhaz, c(args, if (is.numeric(bandwidth)) list(bw.method = "global", bw.grid = bandwidth) else list(bw.method = bandwidth)))
  case("kernel", set, sprintf("Surv(%s, %s) ~ 1", time, event), list(bandwidth = bandwidth, boundary = boundary),
       list(times = fit$est.grid, hazard = fit$haz.est))
}

cases <- list(
  gamma("kidney", "Surv(time, status) ~ age + sex", "id"),
  gamma("kidney", "Surv(time, status) ~ age + sex", "id", "breslow"),
  gamma("rats", "Surv(time, status) ~ rx", "litter"),
  gamma("retinopathy", "Surv(futime, status) ~ trt + strata(type)", "id"),
  gamma("cgd", "Surv(tstart, tstop, status) ~ treat + age", "id"),
  spline("lung", "Surv(time, status) ~ pspline(age) + sex"),
  spline("lung", "Surv(time, status) ~ pspline(age, theta = 0.5) + ph.karno + strata(sex)", list(ties = "breslow")),
  spline("pbc", "Surv(time, status == 2) ~ pspline(bili, df = 6) + pspline(age, df = 3) + edema"),
  spline("heart", "Surv(start, stop, event) ~ pspline(age, df = 2.5) + transplant"),
  spline("veteran", "Surv(time, status) ~ pspline(karno, nterm = 6, df = 3) + celltype"),
  spline("pbc", "Surv(time, status == 2) ~ pspline(copper, df = 0) + edema"),
  kernel("veteran", "time", "status == 1", 60, "none"),
  kernel("veteran", "time", "status == 1", 60, "left"),
  kernel("veteran", "time", "status == 1", 90, "both"),
  kernel("lung", "time", "status == 2", 200, "both"),
  kernel("colon", "time", "status == 1", "global", "both"),
  kernel("colon", "time", "status == 1", "local", "both"),
  kernel("colon", "time", "status == 1", "knn", "both")
)
store_mixed(cases, "smooth", c("survival", "muhaz"))
