"""Feedback keeps the turns, the time and the policy of its question, and the wording that an admin has passed."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name, default in (("turns", "[]"), ("now", ""), ("wording", "[]"), ("passed_by", "")):
        op.add_column("feedback", sa.Column(name, sa.Text, nullable=False, server_default=default))
    op.add_column("feedback", sa.Column("revision", sa.Integer, nullable=False, server_default="0"))
    op.execute(
        "UPDATE feedback SET revision = coalesce("
        "(SELECT max(revision) FROM audit_records WHERE audit_records.request_id = feedback.request_id), 0)"
    )
