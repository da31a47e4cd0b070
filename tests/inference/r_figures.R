# Writes r_figures.json. Run it from this folder: Rscript r_figures.R
library(MASS); library(sandwich); library(splines); library(jsonlite)
control <- glm.control(epsilon = 1e-13, maxit = 200)

deviance_table <- function(table, deviance) list(
  term = rownames(table)[-1], df = table$Df[-1], deviance = table[[deviance]][-1],
  pvalue = table[[ncol(table)]][-1])

figures <- function(fit, data, cluster) {
  test <- if (summary(fit)$dispersion == 1) "Chisq" else "F"
  link <- predict(fit, se.fit = TRUE)
  se <- function(v) unname(sqrt(diag(v)))
  rows <- round(seq(1, nrow(data), length.out = 8))
  types <- c("deviance", "pearson", "response", "working")
  list(
    coef = unname(coef(fit)), se = se(vcov(fit)), dispersion = summary(fit)$dispersion,
    aic = AIC(fit), theta = fit$theta, theta_se = fit$SE.theta,
    robust = sapply(paste0("HC", 0:3), function(k) se(vcovHC(fit, type = k)), simplify = FALSE),
    clustered = sapply(c("HC0", "HC1"), function(k)
      se(vcovCL(fit, cluster = data[[cluster]], type = k)), simplify = FALSE),
    drop1 = deviance_table(suppressWarnings(drop1(fit, test = test)), "Deviance"),
    anova = deviance_table(suppressWarnings(anova(fit, test = test)), "Resid. Dev"),
    profile = unname(suppressMessages(confint(fit))),
    rows = rows - 1, leverage = unname(hatvalues(fit)[rows]),
    residuals = sapply(types, function(k) unname(residuals(fit, k)[rows]), simplify = FALSE),
    link_se = unname(link$se.fit[rows]),
    response_se = unname(predict(fit, type = "response", se.fit = TRUE)$se.fit[rows]))
}

# An average of differences in prediction, with the delta method by numerical derivatives.
effect <- function(fit, high, low, per = 1) {
  at <- function(beta) {
    fit$coefficients <- beta
    mean(predict(fit, high, type = "response") - predict(fit, low, type = "response")) / per
  }
  steps <- diag(1e-3 * sqrt(diag(vcov(fit))))
  gradient <- apply(steps, 2, function(h) (at(coef(fit) + h) - at(coef(fit) - h)) / (2 * sum(h)))
  c(at(coef(fit)), sqrt(drop(gradient %*% vcov(fit) %*% gradient)))
}
slope <- function(fit, data, name, h = 1e-3) effect(
  fit, replace(data, name, data[[name]] + h), replace(data, name, data[[name]] - h), 2 * h)
contrast <- function(fit, data, name, level, baseline) effect(
  fit, replace(data, name, level), replace(data, name, baseline))

logit <- glm(low ~ lwt + factor(race) + smoke * age, binomial, birthwt, control = control)
gamma <- glm(mpg ~ log(hp) + wt + factor(cyl), Gamma("log"), mtcars, weights = gear, control = control)
linear <- glm(mpg ~ hp * wt + factor(cyl), gaussian, mtcars, weights = gear, control = control)
rates <- glm(Claims ~ factor(District) + offset(log(Holders)), quasipoisson, Insurance, control = control)
probit <- glm(cbind(Menarche, Total - Menarche) ~ Age, binomial("probit"), menarche, control = control)
counts <- glm.nb(Days ~ Eth + Sex + Age + Lrn, quine, control = control)
fewer <- glm.nb(Days ~ Eth + Lrn, quine, control = control)
curved <- glm(low ~ ns(lwt, df = 3) + factor(race) * age + I(age^2) + log(lwt):smoke, binomial,
              birthwt, control = control)
compared <- anova(update(gamma, . ~ wt), update(gamma, . ~ . - factor(cyl)), gamma, test = "F")

write_json(list(
  version = R.version.string,
  logit = figures(logit, birthwt, "age"), gamma = figures(gamma, mtcars, "carb"),
  linear = figures(linear, mtcars, "carb"), rates = figures(rates, Insurance, "Holders"),
  probit = figures(probit, menarche, "Total"), counts = figures(counts, quine, "Days"),
  gamma_models = list(statistic = compared$F[-1], pvalue = compared$`Pr(>F)`[-1]),
  counts_models = list(statistic = anova(fewer, counts)[2, 7], pvalue = anova(fewer, counts)[2, 8]),
  prediction = unname(predict(lm(formula(linear), mtcars, weights = gear), mtcars[1:5, ],
                              interval = "prediction", weights = ~gear, level = 0.9)),
  effects = list(
    lwt = slope(curved, birthwt, "lwt"),
    `factor(race)[T.2]` = contrast(curved, birthwt, "race", 2, 1),
    `factor(race)[T.3]` = contrast(curved, birthwt, "race", 3, 1),
    age = slope(curved, birthwt, "age"), smoke = slope(curved, birthwt, "smoke"))
), "r_figures.json", digits = I(10), auto_unbox = TRUE, null = "null", na = "null", pretty = TRUE)
