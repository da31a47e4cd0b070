"""A formula's variables on one chunk of rows, and what all the chunks hold."""
