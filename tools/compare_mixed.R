# Fit by lme4 the designs that compare_mixed.py wrote to a folder, and print the log-likelihoods.
suppressMessages({
  library(lme4); library(jsonlite)
})

folder <- commandArgs(trailingOnly = TRUE)

log_likelihood <- function(job) {
  data <- read.csv(file.path(folder, job$file))
  data[c("g", "sub", "h")] <- lapply(data[c("g", "sub", "h")], factor)
  formula <- as.formula(job$formula)
  fit <- if (is.null(job$family)) {
    lmer(formula, data, REML = job$reml)
  } else {
    glmer(formula, data, job$family, control = glmerControl(tolPwrss = 1e-13))
  }
  c(logLik(fit))
}

llf <- vapply(read_json(file.path(folder, "jobs.json")), function(job) {
  tryCatch(suppressMessages(suppressWarnings(log_likelihood(job))), error = function(e) NA_real_)
}, 0)
versions <- list(base = format(getRversion()), lme4 = format(packageVersion("lme4")))
cat(toJSON(list(versions = versions, llf = llf), auto_unbox = TRUE, digits = NA, na = "null"))
