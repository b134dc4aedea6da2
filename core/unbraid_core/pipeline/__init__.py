"""One job from start to end: validate, clean, run the method, assemble the result."""
