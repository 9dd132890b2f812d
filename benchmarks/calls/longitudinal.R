# R's nlme. It is given its start, which ours finds for itself.
library(nlme)

curve <- function(formula, random, start) function(d) {
  c(logLik(summarised(nlme(formula, d, fixed = a + b + c ~ 1, random = list(id = random), start = start))))
}
oral <- y ~ SSfol(dose, t, a, b, c)
calls <- list(
  nlme_logistic = curve(size ~ SSlogis(age, a, b, c), pdSymm(a ~ 1), c(185, 3, 1.5)),
  nlme_oral = curve(oral, pdDiag(a + b + c ~ 1), c(-2.4, 0.4, -3.2)),
  nlme_correlated = curve(oral, pdLogChol(a + b + c ~ 1), c(-2.4, 0.4, -3.2))
)
