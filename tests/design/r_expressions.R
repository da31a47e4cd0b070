# Writes r_expressions.json, the coefficients of `y ~ term`: Rscript r_expressions.R
library(splines)
if (capabilities("ICU")) icuSetCollate(locale = "en_US")
set.seed(2)
n <- 36
data <- data.frame(
  x = round(runif(n, 1, 9), 2), k = rep_len(1:3, n), gappy = rep_len(c(1, 2, 3, NA, 1), n),
  v = rep_len(c(0.15, 0.25, 0.35, 0.45, 0.65, 2.675, -1.005, 1234.5, 0.7), n),
  m = rep_len(c(10, 100, 1000, 8), n), g = sample(c("ab", "B", "b", "Cd"), n, TRUE),
  flag = runif(n) > 0.5, day = as.character(as.Date("2024-01-01") + 3 * seq_len(n))
)
data$y <- round(rnorm(n), 2)
terms <- c(
  "round(v, 1)", "round(v, 2)", "round(v * 10)", "round(v * 100, -1)", "round(x, k)",
  "round(digits = 1, v)", "signif(v, 2)", "floor(log(m, 10))", "floor(log(m, base = 2))",
  "floor(log(b = 10, m))", "log(x, k + 1)", "I(as.character(gappy) == '1')",
  "I(as.character(flag) == 'TRUE')", "I(as.character(v) == '0.15')", "I(k == '2')", "I(flag == 'TRUE')",
  "I(factor(k) == '2')", "I(factor(k) %in% c('1', '3'))", "I(as.character(k) == 2)",
  "I(gappy %in% c(1, NA))", "I(gappy %in% 1)", "I(!(g %in% c('b', NA)))", "I(factor(g) == tolower(g))",
  "I(ordered(m, levels = c(1000, 10, 100, 8)) > 10)", "I(ordered(k) >= 2)",
  "I(factor(g, c('b', 'Cd', 'ab', 'B'), ordered = TRUE) <= 'Cd')", "I(g > 'b')", "I(g <= 'B')",
  "I(cut(x, c(0, 3, 6, 9), c('l', 'm', 'h'), ordered_result = TRUE) > 'l')",
  "factor(k, levels = c('3', '1', '2'))", "factor(gappy, levels = 3:1)", "factor(k, 1:3, c('a', 'b', 'a'))",
  "factor(k, 1:3, 'L')", "factor(k, exclude = 2)", "factor(flag, levels = c('TRUE', 'FALSE'))",
  "factor(as.character(k), levels = 3:1)", "factor(v, levels = c(0.25, 0.15))",
  "as.numeric(factor(g, levels = c('Cd', 'b', 'B')))", "as.integer(cut(x, 3))",
  "as.numeric(as.character(factor(m)))", "as.integer(v)", "as.logical(as.character(flag))",
  "C(factor(k), contr.sum(3))", "C(factor(k), sum)", "C(factor(k), 'contr.sum')",
  "C(factor(k), contr.helmert(3))", "C(factor(k), helmert)", "C(factor(k), contr.poly(3))",
  "C(factor(g), contr.treatment(4, base = 2))", "C(factor(m), contr.treatment(4, 3))",
  "C(factor(g), base = 3)", "C(factor(g), contr.treatment, base = 2)", "C(factor(g), contr.SAS(4))",
  "C(factor(k), contr = contr.sum)", "C(factor(k), cbind(c(1, 0, -1), c(1, -2, 1)))",
  "cut(k, seq(from = 0, to = 3))", "cut(x, seq(0, 9, length.out = 4))", "cut(x, seq(0, by = 3, len = 4))",
  "cut(x, seq(to = 9, by = 3, length = 4))", "cut(x, seq(9, 0, -3))", "cut(x, breaks = 3, dig.lab = 5)",
  "cut(x, quantile(x, 0:3 / 3), include.lowest = TRUE)", "cut(x, 3, labels = FALSE)",
  "cut(x, c(0, 3, 6, 9), c('a', 'b', 'a'))", "cut(x, c(0, median(x), Inf), right = F)", "I(k %in% seq(2))",
  "I(k %in% seq_len(2))", "cut(x, c(0, rep(5, 1), 9))", "poly(x, deg = 2)", "poly(degree = 2, x = x)",
  "poly(x, 2, simple = TRUE)", "ns(x, 3, Boundary.knots = range(x))", "bs(x, knots = quantile(x, 0.5, names = FALSE))",
  "scale(x, 5, 2)", "I(x / sum(x))", "I(x / IQR(x))", "I(gappy - mean(gappy, na.rm = TRUE))",
  "pmax(gappy, 2)", "pmax(gappy, 2, na.rm = TRUE)", "ifelse(x > 3, k, NA)", "ifelse(x > 5, 'high', k)",
  "ifelse(is.na(gappy), 0, gappy)", "ifelse(x > 3, g, NA_character_)", "ifelse(no = 0, test = flag, x)",
  "xor(flag, gappy > 1)", "I(flag | gappy > 1)", "I(flag & gappy > 1)", "is.finite(gappy)",
  "plogis(x, 5, 2)", "qlogis(x / 10)", "pnorm(x, 5)", "qnorm(x / 10)", "lgamma(x)", "atan2(x, k)",
  "atanh(x / 10)", "I(-x %% 2)", "I(-x %/% 2)", "I(2^-k^2)", "cbind(x, k)", "cbind(a = x, poly(m, 2))",
  "paste(flag, k > 1)", "paste0(k, '_')", "toupper(g)", "nchar(g)", "substr(g, 1, 1)",
  "startsWith(g, 'a')", "endsWith(g, 'b')", "grepl('^b', g, ignore.case = TRUE)", "I(g == '\\u0042')",
  "I(as.Date(day) > as.Date('2024-02-01'))", "I(as.Date(day) > '2024-02-01')",
  "as.numeric(as.Date(day) - as.Date('2024-01-01'))", "I(as.numeric(as.Date(day)) - as.numeric(as.Date('2024-01-01')))"
)
stopifnot(identical(sort(c("B", "b", "ab")), c("ab", "b", "B")))  # needs a locale such as en_US
cases <- lapply(terms, function(right) {
  fit <- lm(paste("y ~", right), data)
  list(coef = I(unname(coef(fit))), nobs = nobs(fit))
})
names(cases) <- terms
result <- list(data = data, cases = cases)
writeLines(jsonlite::toJSON(result, dataframe = "columns", na = "null", digits = I(10)), "r_expressions.json")
