"""Feedback keeps its answer's outcome and its time of review. An offer can be declined, and carries its scores."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("feedback", sa.Column("outcome", sa.Text, nullable=False, server_default="answered"))
    op.execute(
        "UPDATE feedback SET outcome = coalesce((SELECT min(outcome) FROM audit_records "
        "WHERE audit_records.request_id = feedback.request_id AND action = 'ask'), outcome)"
    )
    for name in ("reviewed_at", "changed_at"):
        op.add_column("feedback", sa.Column(name, sa.DateTime(timezone=True)))
    # The order of sending decided until now, and what is in force stays so.
    op.execute("UPDATE feedback SET reviewed_at = time WHERE status <> 'pending'")
    op.add_column("release_offers", sa.Column("decliner", sa.Text, nullable=False, server_default=""))
    op.add_column("release_offers", sa.Column("comparison", sa.Text, nullable=False, server_default="null"))
