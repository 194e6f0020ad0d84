"""Checkpoints on disk: where each came from, and merging them."""
