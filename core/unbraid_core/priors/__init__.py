"""The priors of the sources."""
