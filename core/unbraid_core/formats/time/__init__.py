"""When each sample was taken: dates, units, rates, gaps, and one grid for all channels."""
