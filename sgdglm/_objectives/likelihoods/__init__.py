"""The distribution of a row under each family, given its linear predictors."""
