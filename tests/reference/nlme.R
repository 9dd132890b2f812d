# R's nlme, with its tolerances tightened. Run from the repository's root.
source("tests/reference/common.R")
library(nlme)

tight <- nlmeControl(maxIter = 500, pnlsMaxIter = 50, msMaxIter = 500, tolerance = 1e-8, pnlsTol = 1e-5)

one <- function(set, formula, fixed, varying, group, start, bar = "|", weights = NULL) {
  data <- as.data.frame(get(set))
  data[[group]] <- factor(data[[group]], ordered = FALSE)
  effects <- as.formula(paste(varying, "~ 1"))
  random <- setNames(list(if (bar == "||") pdDiag(effects) else pdSymm(effects)), group)
  sides <- lapply(fixed, as.formula)
  fit <- do.call(nlme, list(
    as.formula(formula), data, fixed = if (length(sides) > 1) sides else sides[[1]], random = random,
    start = start, control = tight, weights = if (!is.null(weights)) varFixed(as.formula(weights[1]))
  ))
  rows <- some_rows(nrow(data))
  options <- list(fixed = I(fixed), random = paste(varying, "~ 1", bar, group))
  if (!grepl("~ SS", formula)) options$start <- start
  options$weights <- weights[2]
  list(data = set, formula = formula, options = options, want = list(
    params = plain(fixef(fit)), bse = plain(summary(fit)$tTable[, 2]), llf = c(logLik(fit)),
    aic = AIC(fit), bic = BIC(fit), sigma = fit$sigma,
    cov_re = unname(as.matrix(fit$modelStruct$reStruct[[1]])) * fit$sigma^2,
    ranef = list(levels = rownames(ranef(fit)), effects = unname(as.matrix(ranef(fit)))),
    rows = list(at = rows - 1, fitted = plain(fitted(fit)[rows]), typical = plain(fitted(fit, 0)[rows]))
  ))
}

oral <- "conc ~ SSfol(Dose, Time, lKe, lKa, lCl)"
logistic <- "circumference ~ SSlogis(age, Asym, xmid, scal)"
pines <- "height ~ SSasymp(age, Asym, R0, lrc)"
decay <- "conc ~ SSbiexp(time, A1, lrc1, A2, lrc2)"
cases <- list(
  one("Theoph", oral, "lKe + lKa + lCl ~ 1", "lKa + lCl", "Subject", c(-2.5, 0.5, -3), "||"),
  one("Theoph", oral, "lKe + lKa + lCl ~ 1", "lKa + lCl", "Subject", c(-2.5, 0.5, -3)),
  one("Theoph", oral, c("lKe ~ 1", "lKa + lCl ~ Wt"), "lKa + lCl", "Subject", c(-2.5, 0.5, 0, -3, 0), "||"),
  one("Orange", logistic, "Asym + xmid + scal ~ 1", "Asym", "Tree", c(190, 700, 350)),
  one("Orange", logistic, "Asym + xmid + scal ~ 1", "Asym + xmid", "Tree", c(190, 700, 350)),
  one("Orange", logistic, "Asym + xmid + scal ~ 1", "Asym", "Tree", c(190, 700, 350), weights = c("~age", "1 / age")),
  one("Orange", "circumference ~ exp(a) / (1 + (h / age)^n)", "a + h + n ~ 1", "a", "Tree", c(5.5, 900, 1.5)),
  one("Loblolly", pines, "Asym + R0 + lrc ~ 1", "Asym", "Seed", c(103, -8.5, -3.3)),
  one("Loblolly", pines, "Asym + R0 + lrc ~ 1", "Asym + lrc", "Seed", c(103, -8.5, -3.3), "||"),
  one("Loblolly", "height ~ SSfpl(log(age), A, B, xmid, scal)", "A + B + xmid + scal ~ 1", "B", "Seed", c(-1, 90, 2.8, 0.6)),
  one("Indometh", decay, "A1 + lrc1 + A2 + lrc2 ~ 1", "A1 + lrc1 + A2", "Subject", c(2.8, 0.8, 0.5, -1.3), "||"),
  one("Indometh", decay, "A1 + lrc1 + A2 + lrc2 ~ 1", "A1", "Subject", c(2.8, 0.8, 0.5, -1.3))
)
store_mixed(cases, "nlme", "nlme")
