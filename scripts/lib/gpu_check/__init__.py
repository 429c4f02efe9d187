"""Packs everything that needs a real GPU (pack.py), and runs it where it is unpacked (run.py)."""
