"""Says in plain English what a query computes. What has no sure wording is shown as SQL, in backticks."""

import logging
from functools import lru_cache

from assistant.explanation.queries import sentences
from assistant.explanation.scope import Scope
from policy import Catalog
from policy.sql.syntax.parse import parse_query

log = logging.getLogger(__name__)

_MOST_CHARS = 4_000  # nobody reads the words for more, and they would hold up the event loop


@lru_cache(256)
def explain_query(query: str, catalog: Catalog) -> str:
    """`query` is that of an allowed verdict, and `catalog` that of its clearance. It reads no data and never raises."""
    if len(query) <= _MOST_CHARS:
        try:
            return sentences(parse_query(query, catalog.dialect), Scope(catalog))
        except Exception as error:  # an answer must not be lost for want of words. The error may quote the query.
            log.warning("query not explained", extra={"fields": {"error": type(error).__name__}})
    return f"The result of `{query}`."
