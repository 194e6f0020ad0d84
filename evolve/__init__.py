"""Offline work: data sets, scoring, training, and the nightly evolution of releases."""
