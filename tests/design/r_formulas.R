# Writes r_formulas.json: Rscript r_formulas.R
library(splines)
set.seed(1)
n <- 60
data <- data.frame(
  x = round(runif(n, 1, 9), 2), z = round(rnorm(n), 2), k = rep_len(1:7, n),
  g = sample(c("a", "b", "c"), n, TRUE), Sepal.Length = round(runif(n, 4, 8), 1)
)
data$y <- round(sin(data$x) + data$z + rnorm(n), 2)
new <- data[1:4, ]
new$x <- c(-2, 1.5, 8, 12)  # the first and last are outside the fitted range
terms <- c(
  "poly(x, 3)", "poly(x, degree = 2, raw = TRUE)", "poly(x, 2) * g", "bs(x)", "bs(x, df = 6)",
  "bs(x, knots = c(3, 6), degree = 2)", "bs(x, df = 5, intercept = TRUE) - 1", "ns(x)", "ns(x, 4)",
  "ns(x, knots = c(4, 5), Boundary.knots = c(2, 8))", "scale(x)", "scale(x, center = FALSE)",
  "scale(x, scale = FALSE)", "cut(x, c(-Inf, 3, 6, Inf))",
  "cut(k, c(1, 3, 7), include.lowest = TRUE)", "cut(k, seq(0, 8, by = 2), right = FALSE)",
  "relevel(factor(g), ref = 'b')", "relevel(factor(k), '3')", "as.factor(k)",
  "factor(g, levels = c('c', 'a', 'b'))", "relevel(factor(g), ref = 3)",
  "ifelse(x > 4, z, 0)", "ifelse(g == 'a', 'yes', 'no')", "I(g %in% c('a', 'c'))", "I(k %in% 2:4)",
  "I(!(x > 4))", "I(!x > 4)", "I(x > 3 & z < 0 | k == 1)", "I((x > 4) == TRUE)", "I(k^2)",
  "I(2*k^2 + 1)", "I(-k^2)", "I(2^-k)", "I(k %% 3) + I(k %/% 3)", "sqrt(k) + log1p(k)",
  "log(Sepal.Length) + Sepal.Length", "log(k, 2)", "pmin(x, 5) + pmax(z, 0)", "(x + z + g)^2",
  "g/x", "x * z - x", "x + offset(z)", "0 + g + x", "0 + factor(x > 4) + z",
  "relevel(factor(x > 4), 'TRUE'):z", "splines::ns(pmax(x, 4), 4)", "bs(pmin(x, 6), 6)",
  "factor(round(z)) + trunc(x)", "."
)
cases <- lapply(terms, function(right) {
  fit <- lm(paste("y ~", right), data)
  predicted <- tryCatch(suppressWarnings(predict(fit, new)), error = function(e) NULL)
  list(coef = I(unname(coef(fit))), predicted = I(as.numeric(predicted)))
})
names(cases) <- terms
result <- list(data = data, new = new, cases = cases)
writeLines(jsonlite::toJSON(result, dataframe = "columns", digits = I(10)), "r_formulas.json")
