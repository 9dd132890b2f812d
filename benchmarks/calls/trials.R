# R's mmrm, lmerTest, emmeans and car.
suppressMessages({library(mmrm); library(lmerTest); library(emmeans); library(car)})
emm_options(msg.interaction = FALSE)

mean_model <- "y ~ base + sex + arm * visit"
repeated <- function(term, ...) function(d) {
  d$visit <- factor(d$visit)
  d$sex <- factor(d$sex)
  do.call(mmrm, list(as.formula(paste(mean_model, "+", term)), d, ...))
}
base_error <- function(fitter, ...) function(d) shown(coef(summary(fitter(d), ...)))["base", 2]
unstructured <- repeated("us(visit | id)")
linear <- function(d) lm(as.formula(mean_model), d)
table_of <- function(grid, ...) shown(summary(grid, infer = TRUE, ...))

calls <- list(
  mmrm = base_error(unstructured),
  toeph = base_error(repeated("toeph(visit | sex / id)")),
  sp_exp = base_error(repeated("sp_exp(day | id)")),
  mmrm_kr = base_error(repeated("us(visit | id)", method = "Kenward-Roger", vcov = "Kenward-Roger-Linear")),
  lmer_kr = base_error(function(d) lmer(y ~ base + arm * time + (time | id), d), ddf = "Kenward-Roger"),
  means = function(fit) {
    table_of(means <- emmeans(fit, ~ arm | visit))
    table_of(contrast(means, "trt.vs.ctrl", adjust = "none"))$SE[1]
  },
  tukey = function(fit) table_of(pairs(emmeans(fit, ~visit)))$lower.CL[1],
  dunnett = function(fit) table_of(contrast(emmeans(fit, ~ arm | visit), "trt.vs.ctrl", adjust = "mvt"))$SE[1],
  type_3 = function(fit) shown(Anova(fit, type = 3))$F[1],
  type_2 = function(fit) shown(Anova(fit))[1, 1]
)
before <- list(
  means = unstructured, tukey = linear, dunnett = linear, type_3 = unstructured,
  type_2 = function(d) do.call(glm, list(high ~ base + sex + arm * visit, binomial, d))
)
