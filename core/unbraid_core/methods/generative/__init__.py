"""Methods that maximise a likelihood, or a bound on one."""
