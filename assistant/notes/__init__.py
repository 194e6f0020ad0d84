"""Tools for `notes.yaml`: importing what a team has written elsewhere, and checking it against the schema."""
