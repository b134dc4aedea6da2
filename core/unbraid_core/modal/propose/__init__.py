"""Propose poles widely. Most will be false, and a few true ones must not be missed."""
