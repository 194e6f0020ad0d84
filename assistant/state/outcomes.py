"""How an audit record can end."""

OUTCOMES = (
    *("answered", "allowed", "denied", "forbidden", "invalid", "unclear", "unanswerable", "cancelled"),
    *("done", "rejected", "unchanged", "valid", "failed"),
)
