# Writes r_families.json: Rscript r_families.R
set.seed(2)
n <- 80
data <- data.frame(
  x = round(runif(n, 1, 2), 2), g = rep_len(c("a", "b"), n), w = sample(0:3, n, TRUE),
  o = round(runif(n, 0.005, 0.03), 3), trials = sample(8:15, n, TRUE)
)
data$size <- round(rgamma(n, 20, 20 / (1 + data$x / 2)), 3)
data$count <- rpois(n, 3 + 2 * data$x)
data$hits <- rbinom(n, data$trials, 0.2 + data$x / 10)
positive <- c("identity", "log", "inverse", "1/mu^2", "sqrt")
chance <- c("logit", "probit", "cloglog", "log", "identity")
odds <- "cbind(hits, trials - hits)"
families <- list(
  gaussian = list(gaussian, "size", positive), gamma = list(Gamma, "size", positive),
  inverse_gaussian = list(inverse.gaussian, "size", positive),
  poisson = list(poisson, "count", positive), quasipoisson = list(quasipoisson, "count", positive),
  negative_binomial = list(function(link) MASS::negative.binomial(4, link), "count", positive),
  binomial = list(binomial, odds, chance), quasibinomial = list(quasibinomial, odds, chance)
)
used <- data[data$w > 0, ]  # R's gaussian AIC is infinite with a weight of zero
cases <- list()
for (name in names(families)) for (link in families[[name]][[3]]) for (one in c("1", "0")) {
  right <- if (one == "1") "x + g + offset(o)" else "0 + x + g + offset(o)"
  formula <- paste(families[[name]][[2]], "~", right)
  chosen <- make.link(link)
  family <- families[[name]][[1]](link = chosen)
  mu <- switch(families[[name]][[2]], size = 1.75, count = 6, 0.35)
  fit <- suppressWarnings(glm(formula, family, used, weights = w, mustart = rep(mu, nrow(used)),
                              control = list(epsilon = 1e-13, maxit = 200)))
  s <- summary(fit, dispersion = if (name == "negative_binomial") 1)
  cases[[length(cases) + 1]] <- list(
    formula = formula, family = name, link = link, coef = unname(coef(fit)),
    se = unname(s$coefficients[, 2]), deviance = fit$deviance, null_deviance = fit$null.deviance,
    aic = fit$aic, dispersion = s$dispersion, df_resid = fit$df.residual
  )
}
text <- jsonlite::toJSON(list(data = data, cases = cases), dataframe = "columns", digits = I(8),
                         auto_unbox = TRUE, na = "null")
writeLines(text, "r_families.json")
