"""The workloads in PyTorch and JAX. A function takes its tensors by name, and returns the loss."""
