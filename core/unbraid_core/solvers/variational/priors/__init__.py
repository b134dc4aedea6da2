"""The priors of the variational solver, each as a Gaussian that the posteriors can use."""
