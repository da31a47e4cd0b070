# Writes r_designs.json. Run from the project's root: Rscript tests/designs/r_designs.R
suppressMessages({library(survey); library(jsonlite)})
nhanes <- read.csv("data/nhanes.csv.gz")
nhanes$age <- factor(nhanes$agecat, ordered = TRUE)
design <- function(...) svydesign(weights = ~WTMEC2YR, data = nhanes, nest = TRUE, ...)
whole <- design(ids = ~SDMVPSU, strata = ~SDMVSTRA)
figures <- function(fit) list(estimate = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))))
tight <- glm.control(1e-12, 100)
logistic <- function(design) {
  fit <- svyglm(HI_CHOL ~ factor(race) + RIAGENDR, design, family = quasibinomial, control = tight)
  c(figures(fit), df = degf(design))
}
fit <- svyglm(HI_CHOL ~ agecat + factor(race), whole, family = quasibinomial, control = tight)
test <- regTermTest(fit, ~ factor(race), df = degf(whole))
complete <- subset(whole, !is.na(HI_CHOL))
adjusted <- svyglm(HI_CHOL ~ agecat, complete, family = quasibinomial, control = tight)
margins <- svypredmeans(adjusted, ~ factor(race))
found <- list(
  ordinal = figures(svyolr(age ~ HI_CHOL + RIAGENDR, whole, control = list(reltol = 1e-14))),
  weights = logistic(design(ids = ~1)),
  strata = logistic(design(ids = ~1, strata = ~SDMVSTRA)),
  clusters = logistic(design(ids = ~SDMVSTRA)),
  linear = figures(svyglm(HI_CHOL ~ RIAGENDR + agecat + factor(race), whole)),
  few_clusters = figures(update(fit, design = subset(whole, SDMVSTRA < 78))),
  test = list(statistic = c(test$Ftest), pvalue = c(test$p)),
  margins = figures(margins)
)
write_json(found, "tests/designs/r_designs.json", digits = 10, auto_unbox = TRUE)
