"""Methods that are not identifiable, to show what separation is not."""
