"""The joins that no foreign key declares.

Names and views speak to every caller who knows them. Stored values are evidence too, but only for a caller who reads
both sides whole. So `measure_joins` records what each pair of keys has in common, and decides nothing. `infer_joins`
decides for one caller, from the part of that record which the caller may know.
"""

from assistant.profile.joins.infer import infer_joins
from assistant.profile.joins.measure import measure_joins
from assistant.profile.joins.queries import joins_in
from assistant.profile.joins.types import Join, JoinEvidence, declared_joins

__all__ = ["Join", "JoinEvidence", "declared_joins", "infer_joins", "joins_in", "measure_joins"]
