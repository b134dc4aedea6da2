"""Fit each pole by the likelihood of modes that share their loads."""
