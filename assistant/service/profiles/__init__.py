"""Keeps each database's profile up to date, and hands it to questions."""
