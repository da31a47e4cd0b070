# Writes r_answers.json. Run it from this folder: Rscript r_answers.R
library(MASS); library(splines); library(marginaleffects); library(nnet); library(jsonlite)
control <- glm.control(epsilon = 1e-13, maxit = 200)

table_of <- function(found, ...) {
  found <- as.data.frame(found)
  keys <- intersect(c(...), names(found))
  cbind(found[keys], estimate = found$estimate, se = found$std.error)
}
set <- function(fit, ...) datagrid(model = fit, ..., grid_type = "counterfactual")
influence_of <- function(fit) {
  rows <- round(seq(1, nobs(fit), length.out = 8))
  list(rows = rows - 1, cooks = unname(cooks.distance(fit)[rows]),
       standardized = unname(rstandard(fit)[rows]))
}

births <- transform(birthwt, race = c("white", "black", "other")[race])
logit <- glm(low ~ ns(lwt, knots = 130, Boundary.knots = c(80, 250)) + race * smoke + log(age), binomial, births, control = control)
gamma <- glm(mpg ~ log(hp) + wt * factor(cyl), Gamma, mtcars, weights = gear, control = control)
rates <- glm(Claims ~ factor(District) + factor(as.character(Age)) + offset(log(Holders)), poisson,
             Insurance, control = control)
linear <- glm(mpg ~ hp * wt + factor(cyl), gaussian, mtcars, weights = gear, control = control)
votes <- multinom(race ~ log(lwt) + smoke, births, reltol = 1e-14, maxit = 1000, trace = FALSE)
mean_of <- function(fit, ..., by) avg_predictions(fit, ..., by = by, type = "response")

answers <- list(
  version = paste(R.version.string, "marginaleffects", packageVersion("marginaleffects")),
  overall = table_of(mean_of(logit, by = TRUE)),
  at = table_of(mean_of(logit, newdata = set(logit, race = unique, lwt = c(100, 150)),
                        by = c("race", "lwt")), "race", "lwt"),
  over = table_of(mean_of(logit, newdata = set(logit, smoke = 0:1), by = c("smoke", "race")),
                  "smoke", "race"),
  robust = table_of(mean_of(logit, vcov = "HC1", by = "race"), "race"),
  difference = table_of(avg_comparisons(logit, variables = list(smoke = 0:1), by = "race"), "race"),
  log_ratio = table_of(avg_comparisons(logit, variables = list(smoke = 0:1), by = "race",
                                       comparison = "lnratioavg"), "race"),
  slopes = table_of(avg_slopes(logit, variables = c("age", "lwt"), newdata = set(logit, smoke = 0:1),
                               by = c("smoke", "race"), numderiv = "richardson"),
                    "term", "smoke", "race"),
  weighted = table_of(mean_of(gamma, newdata = set(gamma, cyl = c(4, 6, 8)), wts = "gear",
                              by = "cyl", numderiv = "richardson"), "cyl"),
  exposure = table_of(mean_of(rates, newdata = set(rates, District = unique, Holders = 100),
                              by = "District"), "District"),
  outcomes = table_of(avg_predictions(votes, newdata = set(votes, smoke = 0:1), by = "smoke"),
                      "smoke", "group"),
  combination = table_of(hypotheses(logit, "smoke + `racewhite:smoke` = 0")),
  influence = lapply(list(logit = logit, gamma = gamma, rates = rates, linear = linear),
                     influence_of))
write_json(answers, "r_answers.json", digits = I(10), auto_unbox = TRUE, pretty = TRUE)
