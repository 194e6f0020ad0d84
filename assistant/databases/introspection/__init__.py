"""What is made of an engine's account of its own schema and privileges."""
