"""The HTTP API: parse, check, store, answer."""
