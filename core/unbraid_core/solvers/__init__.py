"""The solvers of the Half-AVAE family."""
