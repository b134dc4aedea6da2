"""The values that pass between the stages, and in and out of the core."""
