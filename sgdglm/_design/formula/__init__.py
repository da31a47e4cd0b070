"""From the text of a formula to its terms, with every name resolved."""
