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

answer <- function(model) {
  data <- read.csv(model$path, check.names = FALSE, na.strings = "")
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
  fit <- if (is.null(model$start)) {
    tryCatch(from(NULL), error = function(e) from(level))
  } else {
    from(unlist(model$start)[kept])
  }
  if (model$family == "negative_binomial") {
    fit <- MASS::glm.nb(y ~ x + offset(known), weights = w, start = coef(fit),
                        control = glm.control(epsilon = 1e-11, maxit = 100))
  } else {
    fit <- from(coef(fit))  # glm's standard errors are those of its last iterate but one
  }
  spread <- function(values) replace(rep(NA, ncol(design)), kept, values)
  list(
    estimate = I(spread(coef(fit))), se = I(spread(sqrt(diag(vcov(fit))))), nobs = nobs(fit),
    deviance = deviance(fit), aic = AIC(fit), theta = if (is.null(fit$theta)) NA else fit$theta,
    converged = fit$converged && !fit$boundary && is.null(fit$th.warn)
  )
}

answers <- lapply(jsonlite::read_json(paths[1]), function(model) {
  tryCatch(suppressWarnings(answer(model)), error = function(e) list(error = conditionMessage(e)))
})
jsonlite::write_json(answers, paths[2], auto_unbox = TRUE, digits = I(15), na = "null")
