# Measure R on one job, and print the measurement as JSON. job.py defines both formats.
#
# The harness runs `Rscript worker.R FOLDER`. Without a folder this prints the versions, or
# nothing if a package is not installed.

peers <- c("survival", "geepack", "MASS", "lme4", "lmerTest", "survey")

source("benchmarks/timing.R")

fit_gee <- function(model, formula, frame) {
  # geepack takes each run of equal numeric ids as a cluster, so text ids are numbered and sorted.
  ids <- frame[[model$cluster]]
  if (is.character(ids)) {
    frame[[model$cluster]] <- ids <- match(ids, unique(ids))
    frame <- frame[order(ids), ]
  }
  eval(bquote(geeglm(
    formula, .(as.name(model$family)), frame,
    id = .(as.name(model$cluster)), corstr = .(model$corstr)
  )))
}

fit_weighted <- function(model, formula, frame) {
  frame$stratum <- cut(frame$y, c(-Inf, unlist(model$cutpoints), Inf))
  # The default method stores a matrix of the validated rows by themselves, and is slower.
  design <- twophase(list(~1, ~1), strata = list(NULL, ~stratum), subset = ~!is.na(x),
                     data = frame, method = "approx")
  svyglm(formula, design)
}

fit_model <- function(job, frame) {
  model <- job$model
  formula <- as.formula(job$formula)
  switch(model$fitter,
    coxph = coxph(formula, frame, ties = model$ties),
    cch = cch(formula, frame, ~subcohort, ~id, cohort.size = model$cohort_size),
    gee = fit_gee(model, formula, frame),
    twophase = fit_weighted(model, formula, frame),
    lm = lm(formula, frame),
    lmer = lmerTest::lmer(formula, frame),
    glmer = glmer(formula, frame, model$family),
    glm = if (model$family == "negative_binomial") {
      glm.nb(formula, frame)
    } else {
      glm(formula, model$family, frame)
    }
  )
}

# The call to time, which returns the fit and what the task makes from it.
timed_call <- function(job, frame) {
  if (job$task == "predict") {
    fit <- fit_model(job, frame)
    new <- as.data.frame(lapply(frame, rev))
    type <- if (job$model$fitter == "coxph") "lp" else "response"
    return(function() list(fit = fit, predictions = predict(fit, new, type = type)))
  }
  function() {
    fit <- fit_model(job, frame)
    if (job$task == "summary") {
      list(fit = fit, text = capture.output(print(summary(fit))))
    } else {
      # basehaz() gives the same curve, but pays for standard errors that it then drops.
      list(fit = fit, residuals = residuals(fit), hazard = survfit(fit, se.fit = FALSE)$cumhaz)
    }
  }
}

measure <- function(folder) {
  job <- read_json(file.path(folder, "job.json"))
  frame <- read_frame(job, folder)
  call <- timed_call(job, frame)
  timed <- repeat_call(call, job$budgets)
  result <- timed$result
  outputs <- list(
    predictions = head(result$predictions, job$sample_size),
    residuals = head(result$residuals, job$sample_size),
    hazard = tail(result$hazard, 1)
  )
  list(
    seconds = timed$seconds,
    coef = if (length(job$model$groups)) fixef(result$fit) else coef(result$fit),
    se = sqrt(diag(as.matrix(vcov(result$fit)))),
    outputs = Filter(length, outputs)
  )
}

folder <- commandArgs(trailingOnly = TRUE)
installed <- vapply(c(peers, "splines", "jsonlite"), require, TRUE, character.only = TRUE)
if (length(folder)) {
  cat(toJSON(measure(folder), digits = NA))
} else if (all(installed)) {
  versions <- vapply(peers, function(name) format(packageVersion(name)), "")
  cat(sprintf("%s (%s)", getRversion(), paste(peers, versions, collapse = ", ")))
}
