"""The `unbraid` command."""
