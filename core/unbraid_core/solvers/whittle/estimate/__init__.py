"""Estimate the parameters of a given model. Nothing here decides what the model holds."""
