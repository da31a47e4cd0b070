"""Symmetric matrices that are stored by their structure: curvatures and covariances."""
