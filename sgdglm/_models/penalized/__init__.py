"""Lasso, ridge and the elastic net, with the strength chosen by cross-validation."""
