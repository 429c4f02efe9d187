"""The benchmark: Gradwire beside PyTorch and JAX. See docs/performance.md."""
