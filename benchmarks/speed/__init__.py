"""The speed targets, each measured beside its alternative. docs/speed.md has the method and the figures."""
