source("tests/reference/common.R")

# geepack wants rows sorted by cluster, and visits numbered from 1. It has no Toeplitz structure,
# so that one is given as a design for the correlations.
case <- function(set, formula, id, ...) {
  options <- modifyList(list(family = "gaussian", corstr = "independence"), list(...))
  data <- load_set(set)
  if (!is.null(options$subset)) data <- data[which(in_data(options$subset, data)), ]
  data$.id <- as.integer(factor(data[[id]]))
  data$.wave <- if (is.null(options$time)) 1 else as.integer(factor(in_data(options$time, data)))
  if (!is.null(options$freq_weights)) {
    copies <- in_data(options$freq_weights, data)
    data <- data[rep(seq_len(nrow(data)), copies), ]
    data$.id <- data$.id * 100 + sequence(copies)
  }
  data <- data[order(data$.id, data$.wave), ]
  family <- do.call(switch(options$family, gamma = "Gamma", options$family), as.list(options$link))
  args <- list(as.formula(formula), data = data, id = data$.id, family = family,
               control = geese.control(epsilon = 1e-12, maxit = 500))
  args$weights <- in_data(options$weights, data)
  pairs <- function() do.call(cbind, lapply(split(data$.wave, data$.id), combn, 2))
  if (is.matrix(options$corstr)) {
    args <- c(args, list(corstr = "fixed", zcor = options$corstr[t(pairs())]))
  } else if (options$corstr == "toeplitz") {
    lags <- apply(pairs(), 2, diff)
    args <- c(args, list(corstr = "userdefined", zcor = model.matrix(~ 0 + factor(lags))))
  } else {
    args$corstr <- options$corstr
    if (!is.null(options$time)) args$waves <- data$.wave
  }
  fit <- do.call(geeglm, args)
  stopifnot(fit$geese$error == 0)
  # geepack's scale is per unit of total weight. This makes it that of a row of weight one.
  unit <- mean(fit$prior.weights)
  want <- list(
    params = plain(coef(fit)), bse = plain(sqrt(diag(fit$geese$vbeta))),
    naive = plain(sqrt(diag(fit$geese$vbeta.naiv) * unit)), scale = unname(fit$geese$gamma) * unit,
    n_clusters = length(fit$geese$clusz)
  )
  if (!is.matrix(options$corstr) && length(fit$geese$alpha)) want$alpha <- plain(fit$geese$alpha)
  if (options$family %in% c("binomial", "poisson") && unit == 1) want$QICu <- QIC(fit)[["QICu"]]
  list(data = set, formula = paste(formula, "|", id), options = options, want = want)
}

structures <- c("independence", "exchangeable", "ar1", "unstructured", "toeplitz")
seizures <- "seizures ~ trt * log(baseline / 4) + log(age) + I(visit == 4)"
cases <- c(
  lapply(structures, function(corstr) {
    case("ohio", "resp ~ age + smoke", "id", family = "binomial", corstr = corstr, time = "age")
  }),
  lapply(structures, function(corstr) {
    case("epilepsy", seizures, "id", family = "poisson", corstr = corstr, time = "visit")
  }),
  lapply(structures, function(corstr) {
    case("Orthodont", "distance ~ age * Sex", "Subject", corstr = corstr, time = "age / 2")
  }),
  list(
    case("ohio", "resp ~ age * smoke", "id", family = "binomial", link = "probit", corstr = "exchangeable"),
    case("ohio", "resp ~ age + smoke", "id", family = "binomial", link = "cloglog", corstr = "ar1", time = "age"),
    case("ohio", "resp ~ age + smoke", "id", family = "poisson", corstr = "exchangeable"),
    case("ohio", "resp ~ age + smoke", "id", family = "binomial", corstr = "ar1", time = "age",
         subset = "(id + 3 * age) %% 5 != 0"),
    case("ohio", "resp ~ smoke", "id", family = "binomial", time = "age",
         corstr = toeplitz(c(1, 0.5, 0.3, 0.1))),
    case("respiratory", "outcome ~ center + treat + sex + age + baseline", "subject",
         family = "binomial", corstr = "unstructured", time = "visit"),
    case("epilepsy", "seizures ~ trt + visit + offset(log(baseline))", "id", family = "poisson",
         corstr = "exchangeable"),
    case("epilepsy", seizures, "id", family = "poisson", corstr = "ar1", time = "visit", weights = "age / 30 + visit / 4"),
    case("epilepsy", seizures, "id", family = "poisson", corstr = "unstructured", time = "visit",
         freq_weights = "1 + id %% 3"),
    case("epilepsy", seizures, "id", family = "poisson", corstr = "exchangeable", freq_weights = "1 + id %% 3",
         weights = "visit"),
    case("cbpp", "cbind(incidence, size - incidence) ~ period", "herd", family = "binomial", corstr = "exchangeable"),
    case("dietox", "Weight ~ Cu * Time + Evit", "Pig", corstr = "exchangeable"),
    case("dietox", "Weight ~ poly(Time, 3) + Cu", "Pig", family = "gamma", link = "log", corstr = "ar1", time = "Time"),
    case("dietox", "Weight ~ Time + Start", "Pig", family = "gamma", link = "identity", corstr = "exchangeable"),
    case("sleepstudy", "Reaction ~ Days", "Subject", corstr = "ar1", time = "Days"),
    case("sleepstudy", "Reaction ~ Days", "Subject", family = "gamma", corstr = "exchangeable"),
    case("spruce", "logsize ~ ns(time, 4) + ozone", "id", corstr = "exchangeable"),
    case("spruce", "logsize ~ wave + ozone", "id", link = "log", corstr = "exchangeable", weights = "wave")
  )
)
store(cases, "gee")
