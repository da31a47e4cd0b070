"""What can be learnt from a fit: intervals, tests, predictions and the comparison with the MLE."""
