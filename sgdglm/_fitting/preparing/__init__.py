"""What is learnt of the rows before a solver starts."""
