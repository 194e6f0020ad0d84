"""Admins' corrections of descriptions and inferred joins."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "corrections",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("database", "kind", "subject")),
        sa.Column("text", sa.Text, nullable=False),
    )
