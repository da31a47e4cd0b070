# Writes more.json. Run it in this folder.
suppressMessages({library(pscl); library(ordinal); library(nnet); library(sandwich); library(jsonlite)})
data(bioChemists); data(housing, package = "MASS")
bioChemists$lab <- (seq_len(nrow(bioChemists)) - 1) %/% 15
two_part <- function(model) {
  fitting <- function(formula) model(formula, bioChemists, reltol = 1e-14)
  fit <- fitting(art ~ fem + ment | ment)
  less <- function(formula) 2 * (logLik(fit) - logLik(fitting(formula)))[1]
  list(estimate = coef(fit), se = sqrt(diag(vcov(fit))), llf = logLik(fit)[1], aic = AIC(fit),
       null_deviance = -2 * logLik(fitting(art ~ 1 | 1))[1],
       hc0 = sqrt(diag(sandwich(fit))),
       cluster = sqrt(diag(vcovCL(fit, cluster = bioChemists$lab, type = "HC0"))),
       drop1 = c(less(art ~ ment | ment), less(art ~ fem | ment), less(art ~ fem + ment | 1)),
       mean = fitted(fit)[1:3])
}
ranks <- function(link) {
  fit <- eval(bquote(clm(Sat ~ Infl + Cont, data = housing, weights = Freq, link = .(link))))
  list(estimate = coef(fit), se = sqrt(diag(vcov(fit))), llf = logLik(fit)[1], aic = AIC(fit),
       drop1 = drop1(fit, test = "Chisq")$LRT[-1], profile = confint(fit))
}
choice <- multinom(Sat ~ Infl + Cont, housing, weights = Freq, reltol = 1e-14, trace = FALSE)
write_json(list(
  zero_inflated_poisson = two_part(zeroinfl),
  hurdle_poisson = two_part(hurdle),
  logit = ranks("logit"), probit = ranks("probit"), cloglog = ranks("cloglog"),
  multinomial = list(estimate = c(t(coef(choice))), se = sqrt(diag(vcov(choice))),
                     llf = logLik(choice)[1], aic = AIC(choice))
), "more.json", digits = 10, auto_unbox = TRUE)
