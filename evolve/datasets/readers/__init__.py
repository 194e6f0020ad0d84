"""One reader for each way that questions are laid out on disk."""
