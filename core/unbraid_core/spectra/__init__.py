"""Spectral estimates, and filtering in the frequency domain."""
