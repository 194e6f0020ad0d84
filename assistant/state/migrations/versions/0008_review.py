"""Questions that admins review for the gate, how many it wants, and notes that evolution proposes."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    texts = ("source", "question", "now", "gate", "turns", "roles", "attributes", "answers", "marks")
    op.create_table(
        "review_questions",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("database", "id")),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("changed_at", sa.DateTime(timezone=True)),
        *(sa.Column(name, sa.Text, nullable=False) for name in texts),
    )
    op.create_table(
        "review_targets",
        sa.Column("database", sa.Text, primary_key=True),
        sa.Column("questions", sa.Integer, nullable=False),
    )
    op.create_table(
        "note_proposals",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("database", "kind", "subject")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("text", "reason", "status", "reviewer", "replaced")),
    )
