"""Say how likely each fitted pole is to be a mode."""
