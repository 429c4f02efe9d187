"""Real models from Hugging Face, through a server and in PyTorch. See docs/pytorch.md."""
