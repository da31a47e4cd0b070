"""The generalized linear model, which has one linear predictor."""
