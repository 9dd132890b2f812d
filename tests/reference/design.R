source("tests/reference/common.R")

set.seed(1)
n <- 24
data <- data.frame(
  y = round(rnorm(n), 2), x = round(runif(n, 1, 9), 2), z = round(rnorm(n), 2),
  k = sample(0:4, n, TRUE), dose.mg = round(rexp(n), 2), heap = pmax(round(rnorm(n), 1), 0),
  gap = replace(round(runif(n), 2), c(3, 11), NA), flag = runif(n) < 0.5,
  a = rep(c("p", "q", "r"), each = 8), b = rep(c("u", "v"), 12), g = rep(c("m", "m", "n", "n"), 6),
  `my var` = round(runif(n), 2), check.names = FALSE
)
write.csv(data, "tests/reference/design.csv", row.names = FALSE, na = "")

formulas <- c(
  "1", "x", "x + z", "0 + x", "x - 1", "-1 + x", "x + 0 + 1", "x - 0", "+x", "x + x", "x + z - x",
  "a", "0 + a", "0 + a + b", "0 + x + a", "0 + x:a + b", "0 + a:b", "0 + a * b", "a:b", "a * b",
  "b * a", "a + b + b:a", "b:a + a + b", "a + a:b", "b + a:b", "a / b", "a / (x + z)", "(a + b) / x",
  "a / b / x", "x %in% a", "a + b %in% a", "x %in% (a + b)", "x * a %in% b", "x:a", "x * a", "a * x",
  "x:z + x:a", "x + x:a", "x:z", "x * z * k", "a * b * g", "a * b * g - a:b:g", "a:b:g + a:b",
  "(a + b + x)^2", "(a + b + x + z)^3", "(a + b + x)^2 - a:b", "(x + z)^9", "x^2", "(x * z + k)^2",
  "(a + b):(x + z)", "(a + b) * (x + z)", "(x + z - 1)", "a * (b + x) - a", "x:x", "a + x:a:b",
  "flag", "0 + flag", "flag:x", "flag * a", "I(x > 5)", "(x > 5)", "(x > 5):a", "I(!flag)",
  "I(x^2)", "I(k^2)", "I(-x^2)", "I(2^-k)", "I(2^k^0.5)", "I(x - z - k)", "I(x / 2 / 3)", "I(x * -z)",
  "I(k %% 2)", "I(-k %% 3)", "I(k %/% 2)", "I(2 * k %% 3)", "I(x**2)", "I(1e-2 * x + .5 + 2L)",
  "I(k == 1 | k == 2)", "I(k > 0 & x < 5 | flag)", "I(!k > 2 & flag)", "I(k %in% c(1, 3))",
  "I(k %in% 1:3)", "I(k %in% -1:2)", "I(!a %in% c('p', 'r'))", "I(a == 'q')", "I(a != \"q\" & b == 'u')",
  "I(flag == TRUE)", "I(flag + (x > 5))", "I(x * (a == 'p'))", "as.numeric(flag)", "as.integer(x)",
  "log(x)", "log(x, 2)", "log(x, base = 10)", "log2(x) + log10(dose.mg) + log1p(k)", "sqrt(x) + exp(z)",
  "abs(z) + sign(z) + floor(x) + ceiling(z) + round(x, 1) + trunc(z)", "sin(2 * pi * x / 12) + cos(x)",
  "pmin(x, 5) + pmax(x - 5, 0, z)", "plogis(z) + qlogis(x / 10) + pnorm(z)", "dose.mg", "`my var`",
  "log(`my var` + 1):a", "ifelse(x > 5, z, 0)", "ifelse(flag, 'yes', 'no')", "ifelse(k > 2, a, 'other')",
  "ifelse(is.na(gap), 0, gap) + is.na(gap)", "ifelse(k > 0, x, NA)", "gap + a", "log(gap) * b",
  "I(x - mean(x))", "I((x - median(x)) / sd(x))", "I(x / max(x) - min(z))", "I(x > quantile(x, 0.7))",
  "factor(k)", "as.factor(k):x", "factor(k, levels = 4:0)", "factor(k > 1, labels = c('low', 'high'))",
  "factor(a, levels = c('r', 'p', 'q'), labels = c('R', 'P', 'Q'))", "factor(k / 4)",
  "factor(a, labels = c('one', 'two', 'one'))", "relevel(factor(a), 'q')", "relevel(factor(a), ref = 3)",
  "relevel(factor(k), ref = '2')", "as.numeric(factor(a))", "as.numeric(as.character(factor(k)))",
  "interaction(a, b)", "C(factor(a), contr.sum)", "C(factor(a), contr.helmert) * b",
  "C(factor(k), contr.poly)", "C(factor(a), contr.SAS)", "0 + C(factor(a), contr.sum)",
  "cut(x, 3)", "cut(x, c(0, 3, 6, 10))", "cut(k, c(0, 2, 4), include.lowest = TRUE)",
  "cut(k, c(0, 2, 4), right = FALSE, include.lowest = TRUE)", "cut(z, c(-Inf, 0, Inf), labels = c('neg', 'pos'))",
  "cut(x, quantile(x, 0:4 / 4), include.lowest = TRUE)", "cut(x, seq(0, 10, by = 2.5), right = FALSE)",
  "cut(x * 1000, c(0, 4001, 10000))", "cut(x, 4, labels = FALSE)",
  "poly(x, 1)", "poly(x, 3)", "poly(x, degree = 2, raw = TRUE)", "poly(x, 2) * a", "poly(x, 2):poly(z, 2)",
  "poly(x, 2) + gap", "scale(x)", "scale(gap)", "scale(x, scale = FALSE)", "scale(x, center = FALSE)",
  "scale(x, 5, 2)", "I(scale(x)^2)", "cbind(x, z)", "bs(x)", "bs(x, df = 5)", "bs(x, knots = c(3, 6), degree = 2)",
  "bs(x, df = 3, degree = 1)", "0 + bs(x, df = 5, intercept = TRUE)", "bs(x, df = 5, Boundary.knots = c(0, 10))",
  "bs(gap, df = 4)", "bs(x, df = 5) + gap", "ns(x)", "ns(x, 2)", "ns(x, df = 4)", "ns(x, knots = c(3, 5, 7))",
  "0 + ns(x, df = 4, intercept = TRUE)", "ns(x, df = 3, Boundary.knots = c(2, 8))", "ns(log(x), 3) * b",
  "ns(gap, 3)", "ns(heap, 4)", "bs(heap, 6)", "ns(-heap, 4)", "x + y", "x + offset(z)", ".", ". - z - a", ". + x:z"
)

# The same terms on new rows, outside the range of the first, show that what was learned is kept.
new <- transform(data[c(2, 9, 20), ], x = c(0.5, 4.4, 9.9), heap = c(-1, 0.3, 4), check.names = FALSE)
replayed <- "^[^.]*(poly\\(|bs\\(|ns\\(|scale\\([xg])"
store(lapply(formulas, function(rhs) suppressWarnings({
  frame <- model.frame(as.formula(paste("y ~", rhs)), data, drop.unused.levels = TRUE)
  x <- model.matrix(terms(frame), frame)
  case <- list(formula = paste("y ~", rhs), rows = as.integer(rownames(x)) - 1,
               names = I(colnames(x)), columns = unname(t(x)))
  if (grepl(replayed, rhs) && !grepl("I\\(|scale\\(x, 5", rhs)) {
    levels <- .getXlevels(terms(frame), frame)
    case$new <- unname(t(model.matrix(terms(frame), model.frame(terms(frame), new, xlev = levels))))
  }
  case
})), "design")
