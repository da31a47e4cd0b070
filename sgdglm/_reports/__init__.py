"""A fit for people to read: its summary, tables of several fits, and plots."""
