"""The speed targets, each measured beside its alternative. docs/results.md has the method and the figures."""
