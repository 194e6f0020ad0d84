"""What a database's own rows show: values, ranges, formats and joins, and the part of it that each caller may know."""

from assistant.profile.store import NO_PROFILE, Profile
from assistant.profile.types import ColumnKey, ColumnProfile, TableProfile
from assistant.profile.visible import ValueMatch, VisibleProfile, visible_profile

__all__ = [
    "NO_PROFILE",
    "ColumnKey",
    "ColumnProfile",
    "Profile",
    "TableProfile",
    "ValueMatch",
    "VisibleProfile",
    "visible_profile",
]
