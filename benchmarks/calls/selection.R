# R's geepack, leaps, glmnet, lars and step. Each starts from the frame, as ours does.
suppressMessages({library(geepack); library(leaps); library(glmnet); library(lars); library(survival)})

design <- function(d) model.matrix(~., d[startsWith(names(d), "x")])[, -1]
lasso <- function(family) function(d) deviance(shown(glmnet(design(d), d$y, family)))[30]
crossed <- function(family) function(d) {
  shown(cv.glmnet(design(d), d$y, family = family, foldid = (seq_len(nrow(d)) - 1) %% 10 + 1))$cvm[30]
}
qic <- function(terms, d) {
  fit <- geeglm(reformulate(c("1", terms), "y"), binomial, d, id = id, corstr = "exchangeable")
  mu <- c(fit$fitted.values)  # QIC() would fit the independence model too, which is slower
  trace <- sum(crossprod(model.matrix(fit) * sqrt(mu * (1 - mu))) * vcov(fit))
  2 * trace - 2 * sum(dbinom(d$y, 1, mu, log = TRUE))
}

calls <- list(
  qic = function(d) {
    terms <- names(d)[startsWith(names(d), "x")]
    picks <- expand.grid(rep(list(c(FALSE, TRUE)), length(terms)))
    min(apply(picks, 1, function(pick) qic(terms[pick], d)))
  },
  subsets = function(d) min(shown(summary(regsubsets(y ~ ., d, nvmax = ncol(d))))$cp),
  lasso = lasso("gaussian"),
  logistic = lasso("binomial"),
  cox_lasso = function(d) shown(glmnet(design(d), Surv(d$time, d$status), "cox", cox.ties = "efron"))$lambda[30],
  cv_lasso = crossed("gaussian"),
  cv_logistic = crossed("binomial"),
  lars = function(d) shown(lars(design(d), d$y))$RSS[30],
  step_glm = function(d) AIC(shown(step(glm(y ~ ., binomial, d), trace = 0))),
  step_cox = function(d) AIC(shown(step(coxph(Surv(time, status) ~ ., d), trace = 0)))
)
