"""A fit for people to read: the summary in each format, and plots."""
