"""Cox's model and conditional logit, whose likelihoods condition a baseline away."""
