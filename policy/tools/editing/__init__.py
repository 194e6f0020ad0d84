"""Changes a policy's text for an admin who is not typing it, and keeps the comments and the layout."""

from policy.tools.diff import gains, given_back
from policy.tools.editing.grants import EditResult, GrantEdit, add_role, edit_grants
from policy.tools.editing.merging import Merged, merge

__all__ = ["EditResult", "GrantEdit", "Merged", "add_role", "edit_grants", "gains", "given_back", "merge"]
