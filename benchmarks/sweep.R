# R's side of sweep.py: Rscript sweep.R MODELS.json ANSWERS.json
library(splines)
paths <- commandArgs(trailingOnly = TRUE)
tight <- glm.control(epsilon = 1e-14, maxit = 300)

family_of <- function(model) {
  link <- if (model$link == "inverse_squared") "1/mu^2" else model$link
  switch(model$family,
    tweedie = statmod::tweedie(1.5, 0),
    negative_binomial = poisson(link),  # the start for glm.nb
    gamma = Gamma(link),
    inverse_gaussian = inverse.gaussian(link),
    get(model$family)(make.link(link))
  )
}

# glm takes whole steps, and with an unusual link it can circle the maximum for ever.
halving <- function(x, y, w, known, family, beta) {
  deviance_at <- function(beta) {
    eta <- drop(x %*% beta) + known
    mu <- family$linkinv(eta)
    if (family$valideta(eta) && family$validmu(mu)) sum(family$dev.resids(y, mu, w)) else Inf
  }
  scoring <- function(beta) {
    eta <- drop(x %*% beta) + known
    mu <- family$linkinv(eta)
    slope <- family$mu.eta(eta)
    lm.wfit(x, (y - mu) / slope, w * slope^2 / family$variance(mu), tol = 1e-14)
  }
  # A huge deviance is too coarse to judge the last steps by, and the score's length isn't.
  score_at <- function(beta) {
    if (!is.finite(deviance_at(beta))) return(Inf)
    with(scoring(beta), sum(weights * fitted.values^2))
  }
  for (measure in list(deviance_at, score_at)) for (k in 1:2000) {
    step <- scoring(beta)$coefficients
    tried <- sapply(0:20, function(halvings) measure(beta + step / 2^halvings))
    if (!isTRUE(min(tried, na.rm = TRUE) < measure(beta))) break
    beta <- beta + step / 2^(which.min(tried) - 1)
    if (score_at(beta) < 1e-14 * min(1, deviance_at(beta) / length(y))) break
  }
  beta
}

# The same model, with halved steps, no floor of 2e-16 under a log link's mean, and theta by search.
helped <- function(x, y, w, known, family, level, negative_binomial) {
  if (is.factor(y)) y <- as.numeric(y != levels(y)[1])
  at <- function(family) {
    if (family$link %in% c("log", "mu^0")) family$linkinv <- family$mu.eta <- exp
    start <- halving(cbind(1, x), y, w, known, family, level)
    glm(y ~ x + offset(known), family, weights = w, start = start, control = list(maxit = 1))
  }
  if (!negative_binomial) return(at(family))
  given <- function(log_theta) at(MASS::negative.binomial(exp(log_theta)))
  best <- optimize(function(log_theta) AIC(given(log_theta)), c(-6, 12), tol = 1e-5)$minimum
  fit <- given(best)
  fit$theta <- exp(best)
  fit$aic <- fit$aic + 2
  fit
}

answer <- function(model) {
  data <- read.csv(model$path, check.names = FALSE, na.strings = "")
  names(data) <- unlist(model$columns)
  for (name in names(model$factors)) data[[name]] <- factor(data[[name]])
  frame <- model.frame(as.formula(model$formula), data, na.action = na.pass)
  w <- if (is.null(model$weights)) rep(1, nrow(data)) else data[[model$weights]]
  used <- complete.cases(frame, w)
  frame <- droplevels(frame[used, , drop = FALSE])
  w <- w[used]
  y <- model.response(frame)
  known <- if (is.null(model.offset(frame))) 0 * w else model.offset(frame)

  # glm's test for aliased columns tightens with epsilon, so it is made here at the default.
  design <- model.matrix(attr(frame, "terms"), frame)
  decomposed <- qr(design, tol = 1e-11)
  kept <- sort(decomposed$pivot[seq_len(decomposed$rank)])
  x <- design[, kept[-1], drop = FALSE]

  family <- family_of(model)
  from <- function(start) glm(y ~ x + offset(known), family, weights = w, start = start, control = tight)
  level <- c(family$linkfun(weighted.mean(if (is.factor(y)) y != levels(y)[1] else y, w)), 0 * kept[-1])
  negative_binomial <- model$family == "negative_binomial"
  if (isTRUE(model$helped)) {
    fit <- helped(x, y, w, known, family, level, negative_binomial)
  } else {
    fit <- tryCatch(from(NULL), error = function(e) from(level))
    fit <- if (negative_binomial) {
      MASS::glm.nb(y ~ x + offset(known), weights = w, start = coef(fit),
                   control = glm.control(epsilon = 1e-11, maxit = 100))
    } else {
      from(coef(fit))  # glm's standard errors are those of its last iterate but one
    }
  }
  spread <- function(values) replace(rep(NA, ncol(design)), kept, values)
  covariance <- vcov(fit, dispersion = if (negative_binomial) 1)
  list(
    estimate = I(spread(coef(fit))), se = I(spread(sqrt(diag(covariance)))), nobs = nobs(fit),
    deviance = deviance(fit), aic = fit$aic, theta = if (negative_binomial) fit$theta else NA,
    converged = fit$converged
  )
}

answers <- lapply(jsonlite::read_json(paths[1]), function(model) {
  tryCatch(suppressWarnings(answer(model)), error = function(e) list(error = conditionMessage(e)))
})
jsonlite::write_json(answers, paths[2], auto_unbox = TRUE, digits = I(15), na = "null")
