"""What may enter a release, which every role of its database can read."""
