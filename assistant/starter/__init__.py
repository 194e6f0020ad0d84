"""The starter release: a small model that is tuned for its harness, and runs on a laptop. README.md is its card."""

from pathlib import Path

BASE = "ibm-granite/granite-4.0-350m"
REVISION = "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2"
ADAPTER = Path(__file__).parent / "adapter"
HARNESS = "starter"
