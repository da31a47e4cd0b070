"""statsmodels' fit of the same model, which the summary shows beside ours."""
