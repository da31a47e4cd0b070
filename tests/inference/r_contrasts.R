# Writes r_contrasts.json. Run it from this folder: Rscript r_contrasts.R
library(MASS); library(marginaleffects); library(jsonlite)
control <- glm.control(epsilon = 1e-13, maxit = 200)
figures <- function(found) cbind(found$estimate, found$std.error)
set <- function(rows, ...) datagrid(newdata = rows, ..., grid_type = "counterfactual")

logit <- glm(low ~ factor(race) * smoke + log(age) + lwt, binomial, birthwt, control = control)
young <- subset(birthwt, age < 22)
cells <- avg_predictions(logit, newdata = set(birthwt, race = 1:3, smoke = 0:1),
                         by = c("race", "smoke"), type = "response")
crossed <- sapply(2:3, function(k) ((cells$race == k) - (cells$race == 1)) * (2 * cells$smoke - 1))

# The model with dummies, for one with absorbed factors.
counts <- glm(Claims ~ log(Holders) + factor(District) + factor(as.character(Age)), poisson,
              Insurance, control = control)
rows <- transform(Insurance[c(1, 22, 43, 64), ], Holders = 100)
absorbed <- function(vcov) list(
  predict = figures(predictions(counts, rows, vcov = vcov, type = "response")),
  margins = figures(avg_predictions(counts, newdata = set(Insurance, Holders = c(50, 500)),
                                    by = "Holders", vcov = vcov, type = "response")),
  slope = figures(avg_slopes(counts, variables = "Holders", vcov = vcov, numderiv = "richardson")))

write_json(list(
  version = paste(R.version.string, "marginaleffects", packageVersion("marginaleffects")),
  newdata = figures(avg_predictions(logit, newdata = set(young, smoke = 0:1), by = "smoke",
                                    type = "response")),
  log_odds_ratio = figures(avg_comparisons(logit, variables = list(smoke = 0:1), by = "race",
                                           comparison = "lnoravg")),
  interaction = figures(hypotheses(cells, crossed)),
  model = absorbed(TRUE), HC1 = absorbed("HC1")),
  "r_contrasts.json", digits = I(10), auto_unbox = TRUE, pretty = TRUE)
