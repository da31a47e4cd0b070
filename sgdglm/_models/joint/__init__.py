"""Models with several linear predictors: multinomial, ordinal, zero-inflated and hurdle."""
