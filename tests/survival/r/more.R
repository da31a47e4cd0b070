# Writes more.json. Run it in this folder.
library(survival)
tight <- coxph.control(eps = 1e-11, iter.max = 100)
lung <- na.omit(cancer[c("time", "status", "age", "sex", "ph.ecog", "inst")])
lung <- transform(lung, months = ceiling(time / 30), w = 0.5 + age %% 3, ecog = factor(pmin(ph.ecog, 2)))
cgd <- transform(cgd, w = 0.5 + age %% 3, from = tstart %/% 20, to = tstop %/% 20 + 1)

cox <- function(formula, data, ties, times) {
  environment(formula) <- environment()
  fit <- coxph(formula, data, weights = w, ties = ties, robust = FALSE, control = tight, model = TRUE)
  robust <- coxph(formula, data, weights = w, ties = ties, robust = TRUE, id = seq_len(nrow(data)),
                  control = tight)
  curve <- summary(survfit(fit, data[1, ]), times = times)
  list(estimate = coef(fit), se = sqrt(diag(fit$var)), se_hc0 = sqrt(diag(robust$var)),
       llf = fit$loglik, proportional = cox.zph(fit)$table[, "chisq"],
       concordance = fit$concordance[["concordance"]],
       residuals = head(residuals(fit, "deviance") * sqrt(data$w), 20),
       times = times, survival = curve$surv, survival_se = curve$std.err)
}
found <- list()
for (ties in c("efron", "breslow")) {
  found[[paste("lung", ties)]] <- cox(
    Surv(months, status) ~ age + ecog + offset(age / 50) + strata(sex), lung, ties, c(3, 12))
  found[[paste("cgd", ties)]] <- cox(
    Surv(from, to, status) ~ treat + age + strata(sex), cgd, ties, c(5, 12))
}
sets <- clogit(I(status == 2) ~ age + ecog + offset(sex / 2) + strata(inst), lung, control = tight)
found$sets <- list(estimate = coef(sets), se = sqrt(diag(sets$var)), llf = sets$loglik)
writeLines(jsonlite::toJSON(lapply(found, lapply, unname), digits = 10, pretty = TRUE), "more.json")
