"""The console's sessions and unsaved edits, and a summary of each revision."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("policy_revisions", sa.Column("summary", sa.Text, nullable=False, server_default="[]"))
    op.create_table(
        "console_sessions",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("expires", sa.DateTime(timezone=True), nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("peer", "key_digest", "claims")),
    )
    op.create_table(
        "policy_drafts",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("database", "author", "text", "comment", "unmet")),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("base", "restores")),
    )
