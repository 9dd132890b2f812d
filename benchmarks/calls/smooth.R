# R's survival, muhaz and polspline. A call whose package is absent is left out.
library(survival)

calls <- list(pspline = function(d) {
  summarised(coxph(Surv(time, status) ~ pspline(x1) + pspline(x2) + x3, d))$loglik[2]
})
if (suppressWarnings(require(muhaz, quietly = TRUE))) {
  calls$kernel <- function(d) {
    muhaz(d$time, d$status, min.time = 0, max.time = 1000, bw.method = "global", bw.grid = 200)$haz.est[51]
  }
  calls$kernel_local <- function(d) length(muhaz(d$time, d$status)$haz.est)
}
if (suppressWarnings(require(polspline, quietly = TRUE))) {
  calls$hare <- function(d) shown(hare(d$time, d$status, as.matrix(d[c("x1", "x2", "x3")])))$logl[2, 1]
}
