# Mixed Cox models from coxme, whose search is run to a tight tolerance.
suppressMessages(library(coxme))
data(eortc)

case <- function(set, formula, options = list(), sparse = c(50, 0.02), ours = formula) {
  control <- coxme.control(eps = 1e-11, iter.max = 200, inner.iter = 40, sparse = sparse,
                           optpar = list(method = "BFGS", control = list(reltol = 1e-13)))
  fit <- coxme(as.formula(formula), get(set), ties = c(options$ties, "efron")[1], control = control)
  variances <- unlist(lapply(VarCorr(fit), function(v) if (is.matrix(v)) diag(v) else v))
  exact <- fit  # between many small groups, the default leaves some information out of the errors
  if (nrow(as.matrix(ranef(fit)[[1]])) >= 100) {
    control$sparse <- dense
    exact <- coxme(as.formula(formula), get(set), vfixed = unname(variances), control = control)
  }
  if (!length(options)) names(options) <- character()
  list(data = set, formula = ours, options = options, want = list(
    params = I(unname(fixef(fit))), bse = I(unname(sqrt(diag(as.matrix(vcov(exact)))))),
    llf = fit$loglik[[2]], variances = I(sort(unname(variances))),
    effects = I(unname(head(sort(as.matrix(ranef(fit)[[1]])[, 1]), 5)))
  ))
}
dense <- c(1e6, 0)
cases <- list(
  case("kidney", "Surv(time, status) ~ age + sex + (1 | id)"),
  case("kidney", "Surv(time, status) ~ age + sex + (1 | id)", list(ties = "breslow")),
  case("rats", "Surv(time, status) ~ rx + (1 | litter)"),
  case("retinopathy", "Surv(futime, status) ~ trt * type + (1 | id)"),
  case("lung", "Surv(time, status) ~ age + ph.ecog + strata(sex) + (1 | inst)"),
  case("cgd", "Surv(tstart, tstop, status) ~ treat + age + (1 | id)"),
  case("cgd", "Surv(tstart, tstop, status) ~ treat + offset(age / 50) + (1 | center)"),
  case("eortc", "Surv(y, uncens) ~ trt + (1 | center)"),
  case("eortc", "Surv(y, uncens) ~ trt + (1 | center / trt)", sparse = dense),
  case("eortc", "Surv(y, uncens) ~ trt + (trt | center) + strata(center)",
       ours = "Surv(y, uncens) ~ trt + (0 + trt | center) + strata(center)"),
  case("eortc", "Surv(y, uncens) ~ trt + (1 | center) + (trt | center)",
       ours = "Surv(y, uncens) ~ trt + (1 + trt || center)"),
  case("veteran", "Surv(time, status) ~ age + (1 | karno) + (1 | celltype)")
)
json <- function(x) jsonlite::toJSON(x, auto_unbox = TRUE, digits = I(13))
versions <- sapply(c("base", "coxme"), function(p) format(packageVersion(p)), simplify = FALSE)
writeLines(c(sprintf('{"versions": %s, "cases": [', json(versions)), paste(sapply(cases, json), collapse = ",\n"), "]}"),
           "tests/reference/coxme.json")
