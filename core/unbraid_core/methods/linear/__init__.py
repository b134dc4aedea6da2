"""Methods for a linear mixing."""
