# Shared by the scripts that store R's answers. Run each from the repository's root.
suppressMessages({
  library(survival); library(geepack); library(sandwich); library(MASS); library(splines)
})

# Data come from R's packages, not from the bundled copies, so the tests check those too.
load_set <- function(name) {
  homes <- c(ohio = "geepack", dietox = "geepack", spruce = "geepack", sleepstudy = "lme4",
             cbpp = "lme4", Orthodont = "nlme", bmt = "KMsurv")
  if (name %in% c("epilepsy", "respiratory")) {  # reshaped for the package
    return(read.csv(sprintf("medmodels/datasets/data/%s.csv", name), stringsAsFactors = TRUE))
  }
  if (name %in% names(homes)) data(list = name, package = homes[[name]], envir = environment())
  as.data.frame(get(name))
}
options(contrasts = c("contr.treatment", "contr.treatment"))

# Options such as weights are R expressions, which medmodels takes as text.
in_data <- function(text, data) if (is.null(text)) NULL else eval(str2lang(text), data)
some_rows <- function(n) unique(round(seq(1, n, length.out = 9)))
plain <- function(x) if (is.matrix(x) && ncol(x) > 1) unname(x) else I(unname(c(x)))

store <- function(cases, name) {
  packages <- c("base", "survival", "geepack", "sandwich", "MASS")
  versions <- sapply(packages, function(p) format(packageVersion(p)), simplify = FALSE)
  json <- function(x) jsonlite::toJSON(x, auto_unbox = TRUE, digits = I(13), null = "null", na = "null")
  writeLines(
    c(sprintf('{"versions": %s, "cases": [', json(versions)),
      paste(sapply(cases, json), collapse = ",\n"), "]}"),
    sprintf("tests/reference/%s.json", name)
  )
}

# Mixed models.

tight_lmer <- function() lme4::lmerControl(
  optimizer = "bobyqa", optCtrl = list(rhobeg = 0.1, rhoend = 1e-9, maxfun = 1e5),
  calc.derivs = TRUE, check.conv.singular = "ignore"
)

load_mixed_set <- function(name) {
  if (name == "fev") return(read.csv("tests/reference/data/fev.csv.gz", stringsAsFactors = TRUE))
  in_lme4 <- c("Penicillin", "Pastes", "cake", "Dyestuff", "Dyestuff2", "VerbAgg", "toenail",
               "grouseticks", "InstEval")
  if (!name %in% in_lme4) return(load_set(name))
  data(list = name, package = "lme4", envir = environment())
  get(name)
}
term_names <- function(names) I(sub("(Intercept)", "Intercept", names, fixed = TRUE))

# The grouping factors in the order written, with a/b as a and a:b.
written_groups <- function(formula) {
  bars <- regmatches(formula, gregexpr("(?<=\\| )[^|)]+", formula, perl = TRUE))[[1]]
  nest <- function(parts) Reduce(function(a, b) paste(a, b, sep = ":"), parts, accumulate = TRUE)
  unique(unlist(lapply(strsplit(bars, "/"), nest)))
}

# R calls a:b "b:a" when it comes from a/b, and a factor's second term "a.1".
is_group <- function(names, group) {
  parts <- function(name) strsplit(gsub("[()]|\\.[0-9]+$", "", name), ":")[[1]]
  vapply(names, function(name) setequal(parts(name), parts(group)), TRUE)
}

# `covs` has a matrix for each random term, and `effects` is ranef() as a long data frame.
mixed_answers <- function(fit, formula, params, cov, covs, effects) {
  groups <- written_groups(formula)
  components <- lapply(groups, function(group) {
    blocks <- lapply(covs[is_group(names(covs), group)], function(block) block[, , drop = FALSE])
    list(group = group, terms = term_names(unlist(lapply(blocks, colnames), use.names = FALSE)),
         cov = unname(as.matrix(Matrix::bdiag(blocks))))
  })
  effects <- effects[is_group(as.character(effects$grpvar), groups[1]), ]
  labels <- head(unique(as.character(effects$grp)), 3)
  effects <- effects[effects$grp %in% labels, ]
  ranef <- list(group = groups[1], levels = labels, effects = matrix(effects$condval, nrow = 3))
  if (nrow(effects) == 3) ranef$sd <- effects$condsd
  rows <- some_rows(nobs(fit))
  list(
    params = plain(params), bse = plain(sqrt(diag(as.matrix(cov)))), llf = c(logLik(fit)),
    aic = AIC(fit), bic = BIC(fit), nobs = nobs(fit), components = components,
    rows = list(at = rows - 1, fitted = plain(fitted(fit)[rows])), ranef = ranef
  )
}

lme4_answers <- function(fit, formula, cov, profile) {
  effects <- as.data.frame(lme4::ranef(fit))
  want <- mixed_answers(fit, formula, lme4::fixef(fit), cov, lme4::VarCorr(fit), effects)
  if (profile) {
    limits <- confint(profile(fit, delta = 0.15, alphamax = 0.04, signames = FALSE))
    want$profile <- list(names = rownames(limits), limits = unname(limits))
  }
  want
}

mixed_case <- function(set, formula, options, want) {
  if (!length(options)) names(options) <- character()  # stored as {}, not []
  list(data = set, formula = formula, options = options, want = want)
}

store_mixed <- function(cases, name, packages) {
  store(cases, name)
  path <- sprintf("tests/reference/%s.json", name)
  versions <- sapply(c("base", packages), function(p) format(packageVersion(p)), simplify = FALSE)
  header <- sprintf('{"versions": %s, "cases": [', jsonlite::toJSON(versions, auto_unbox = TRUE))
  writeLines(c(header, readLines(path)[-1]), path)
}
