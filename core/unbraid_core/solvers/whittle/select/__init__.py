"""Choose what a model holds: how many components, their kernels, and the noise."""
