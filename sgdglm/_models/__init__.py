"""A fit of any kind of model: how it is made from a table, and the values that it leaves."""
