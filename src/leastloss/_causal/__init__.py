"""Discrete Bayesian networks: seeing a value against setting it."""
