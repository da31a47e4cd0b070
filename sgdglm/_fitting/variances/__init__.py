"""From the information and the rows' scores to a covariance."""
