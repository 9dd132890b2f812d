# Lasso paths from glmnet and lars; best subsets from leaps; steps from step; score tests from
# add1; and the QIC of every subset from geepack.
source("tests/reference/common.R")
suppressMessages({library(glmnet); library(leaps); library(lars)})

case <- function(kind, fitter, set, formula, options, call, want) {
  if (!length(call)) call <- setNames(list(), character())
  c(list(kind = kind, model = fitter, call = call), mixed_case(set, formula, options, want))
}
births <- "age + lwt + smoke + ptl + ht + ui + ftv"
liver <- "age + sex + ascites + hepato + spiders + edema + log(bili) + log(chol) + log(copper) + log(alk.phos) + log(ast) + log(trig) + platelet + protime + stage"

path <- function(fitter, set, formula, options = list(), call = list(), folds = NULL) {
  data <- load_set(set)
  frame <- model.frame(as.formula(formula), data)
  data <- data[rownames(frame), ]
  x <- model.matrix(as.formula(formula), frame)[, -1]
  family <- switch(fitter, lm = "gaussian", coxph = "cox", options$family)
  if (!is.null(options$link)) family <- get(family)(options$link)
  args <- list(x, model.response(frame), family = family, weights = in_data(options$weights, data),
               offset = in_data(options$offset, data), alpha = 1 - identical(call$penalty, "ridge"),
               penalty.factor = as.numeric(!colnames(x) %in% call$keep),
               control = list(thresh = 1e-18, maxit = 1e7, epsnr = 1e-15, mxitnr = 500))
  if (fitter == "coxph") args$cox.ties <- options$ties
  grid <- do.call(glmnet, args)$lambda
  lambda <- grid[unique(round(seq(2, length(grid), length.out = 12)))]
  fit <- do.call(glmnet, c(args, list(lambda = lambda)))
  # glmnet scales the penalty factors to a mean of 1.
  factor <- 1 / mean(args$penalty.factor)
  want <- list(top = grid[1] * factor, lambdas = lambda * factor, path = unname(t(as.matrix(coef(fit)))))
  if (!is.null(folds)) {
    args[[1]] <- scale(x) * sqrt(nrow(x) / (nrow(x) - 1))  # once for all folds
    cv <- do.call(cv.glmnet, c(args, list(lambda = lambda, foldid = in_data(folds, data), standardize = FALSE)))
    want <- c(want, list(folds = folds, cv = cv$cvm, cv_se = cv$cvsd))
  }
  case("path", fitter, set, formula, options, call, want)
}

subsets <- function(set, formula, options = list(), call = list()) {
  data <- load_set(set)
  frame <- model.frame(as.formula(formula), data)
  x <- model.matrix(as.formula(formula), frame)[, -1]
  weights <- in_data(options$weights, data[rownames(frame), ])
  found <- summary(regsubsets(x, model.response(frame), weights = weights %||% rep(1, nrow(x)),
                              nbest = 3, nvmax = ncol(x), really.big = TRUE))
  which <- found$which[, -1]
  case("subsets", "lm", set, formula, options, call,
       list(terms = unname(apply(which, 1, function(w) I(unname(which(w) - 1)), simplify = FALSE)), cp = found$cp))
}

knots <- function(set, formula, method) {
  frame <- model.frame(as.formula(formula), load_set(set))
  fit <- lars(model.matrix(as.formula(formula), frame)[, -1], model.response(frame), type = method)
  case("lars", "lm", set, formula, list(), list(method = method),
       list(lambdas = c(fit$lambda, 0) / sqrt(nrow(frame)), path = matrix(fit$beta, nrow(fit$beta)), rss = unname(fit$RSS)))
}

fitted <- function(fitter, formula, data, options) {
  if (identical(options$family, "negative_binomial")) return(do.call(glm.nb, list(as.formula(formula), data)))
  if (fitter == "glm") options$control <- glm.control(1e-13)
  do.call(fitter, c(list(as.formula(formula), data = data), options))
}
complete <- function(set, formula) {
  data <- load_set(set)
  data[rownames(model.frame(as.formula(formula), data)), ]
}
steps <- function(fitter, set, formula, options = list(), direction = "backward", criterion = "aic") {
  full <- fitted(fitter, formula, complete(set, formula), options)
  start <- if (direction == "forward") fitted(fitter, sub("~.*", "~ 1", formula), complete(set, formula), options) else full
  k <- if (criterion == "bic") log(nobs(full)) else 2
  fit <- stepAIC(start, scope = list(upper = formula(full)), direction = direction, k = k, trace = 0)
  case("step", fitter, set, formula, options, list(direction = direction, criterion = criterion),
       list(moves = I(as.character(fit$anova$Step[-1])), gains = I(diff(fit$anova$AIC))))
}

scores <- function(set, formula, start, options) {
  data <- complete(set, formula)
  small <- fitted("glm", paste(sub("~.*", "~", formula), start), data, options)
  table <- add1(small, as.formula(formula), test = "Rao")[-1, ]
  case("score", "glm", set, formula, options, list(start = paste("~", start)),
       list(moves = I(paste("+", rownames(table))), statistic = I(table[["Rao score"]])))
}

# geepack's trace is on each fit's own scale, so store the parts.
qics <- function(terms, corstr) {
  data <- load_set("respiratory")
  data <- data[order(data$subject, data$visit), ]
  picks <- expand.grid(rep(list(c(FALSE, TRUE)), length(terms)))[-1, ]
  texts <- apply(picks, 1, function(pick) paste(terms[pick], collapse = " + "))
  values <- sapply(texts, function(text) {
    fit <- do.call(geeglm, list(as.formula(paste("outcome ~", text)), binomial, data, id = data$subject,
                                corstr = corstr, control = geese.control(1e-10)))
    mu <- c(fit$fitted.values)
    -2 * QIC(fit)[["Quasi Lik"]] + 2 * sum(crossprod(model.matrix(fit) * sqrt(mu * (1 - mu))) * vcov(fit))
  })
  case("qic", "gee", "respiratory", paste("outcome ~", paste(terms, collapse = " + "), "| subject"),
       list(family = "binomial", corstr = corstr, time = "visit"), list(), list(terms = unname(texts), qic = unname(values)))
}

logged <- "age ~ albumin + ascites + edema + stage + chol + log(chol) + copper + log(copper) + ast + log(ast) + trig + log(trig) + protime + platelet"
binary <- list(family = "binomial")
cases <- list(
  path("lm", "birthwt", paste("bwt ~", births), folds = "lwt %% 5 + 1"),
  path("lm", "birthwt", paste("bwt ~", births), list(weights = "age")),
  path("lm", "birthwt", paste("bwt ~", births), call = list(keep = c("age", "ftv"))),
  path("lm", "pbc", paste("albumin ~", liver)),
  path("glm", "birthwt", paste("low ~", births), binary, folds = "lwt %% 5 + 1"),
  path("glm", "birthwt", paste("low ~", births), binary, list(penalty = "ridge")),
  path("glm", "birthwt", paste("low ~", births), c(binary, link = "probit")),
  path("glm", "epilepsy", "seizures ~ trt + age + visit + baseline", list(family = "poisson", offset = "log(baseline)")),
  path("coxph", "pbc", paste("Surv(time, status == 2) ~", liver), list(ties = "breslow")),
  path("coxph", "veteran", "Surv(time, status) ~ trt + karno + diagtime + age + prior", list(ties = "efron")),
  path("coxph", "heart", "Surv(start, stop, event) ~ age + year + surgery + transplant", list(ties = "breslow")),
  subsets("birthwt", paste("bwt ~", births)),
  subsets("birthwt", paste("bwt ~", births), list(weights = "age")),
  subsets("pbc", paste("albumin ~", liver, "+ time + trt + bili + chol + copper + ast + trig + I(age^2) + I(age^3)")),
  knots("pbc", logged, "lasso"),
  knots("pbc", logged, "lar"),
  steps("lm", "birthwt", "bwt ~ (age + lwt + factor(race) + smoke + ui)^2"),
  steps("lm", "pbc", paste("albumin ~", liver), direction = "forward", criterion = "bic"),
  steps("glm", "birthwt", "low ~ (age + lwt + smoke + ui)^2 + factor(race) + ht", binary, "both"),
  steps("glm", "quine", "Days ~ (Eth + Sex + Age)^2 + Lrn", list(family = "negative_binomial")),
  steps("coxph", "pbc", paste("Surv(time, status == 2) ~", liver)),
  steps("coxph", "veteran", "Surv(time, status) ~ celltype * karno + trt + age", direction = "forward", criterion = "bic"),
  scores("birthwt", "low ~ age + lwt * smoke + factor(race) + ht", "lwt + smoke", binary),
  scores("quine", "Days ~ Eth * Age + Sex", "Eth + Age", list(family = "poisson")),
  qics(c("center", "treat", "sex", "age", "baseline"), "exchangeable"),
  qics(c("treat", "age", "baseline", "visit"), "ar1")
)
store_mixed(cases, "selection", c("glmnet", "leaps", "lars", "MASS", "survival", "geepack"))
