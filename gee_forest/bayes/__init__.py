"""The hierarchical Bayesian model: its terms, density, sampler and leave-one-out."""
