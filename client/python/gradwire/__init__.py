"""Gradients as a service: the Python client of Gradwire."""
