"""Feedback keeps its sender's SQL beside an admin's, so that undoing a review can restore it."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("feedback", sa.Column("sent_correction", sa.Text, nullable=False, server_default=""))
    # Where an admin's SQL has already replaced the sender's, it is all that there is.
    op.execute("UPDATE feedback SET sent_correction = correction")
