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
