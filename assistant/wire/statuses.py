"""Errors as gRPC statuses."""

import re

from grpc import StatusCode

from assistant import errors
from assistant.databases import QueryError, QueryTimeout
from policy import PolicyError

# The first that fits is taken, in both directions.
_STATUSES: list[tuple[type[Exception], StatusCode]] = [
    (errors.BadRequest, StatusCode.INVALID_ARGUMENT),
    (errors.NotFound, StatusCode.NOT_FOUND),
    (errors.Unauthenticated, StatusCode.UNAUTHENTICATED),
    (errors.Forbidden, StatusCode.PERMISSION_DENIED),
    (errors.Conflict, StatusCode.ABORTED),
    (errors.Overloaded, StatusCode.RESOURCE_EXHAUSTED),
    (errors.Unavailable, StatusCode.UNAVAILABLE),
    (errors.SetupError, StatusCode.FAILED_PRECONDITION),
    (QueryTimeout, StatusCode.DEADLINE_EXCEEDED),
    (QueryError, StatusCode.INVALID_ARGUMENT),
    (PolicyError, StatusCode.INVALID_ARGUMENT),
]


def status_of(error: Exception) -> StatusCode | None:
    """None for an error whose text was not written for callers."""
    return next((status for kind, status in _STATUSES if isinstance(error, kind)), None)


def error_of(status: StatusCode, message: str) -> Exception:
    """For a status from a servicer, or from gRPC itself, whose few words name neither the cause nor the fix."""
    if status == StatusCode.CANCELLED:
        return errors.Unavailable("The server dropped the call, because it is stopping or far behind. Try again.")
    if status == StatusCode.RESOURCE_EXHAUSTED and re.search("message larger than max|metadata size exceeds", message):
        return errors.BadRequest(f"The request or its token is too large. Shorten it. ({message})")
    if status == StatusCode.DEADLINE_EXCEEDED and "deadline exceeded" in message.lower():
        return QueryTimeout("No reply came within the call's deadline. Try again, or raise the client's `timeout`.")
    return next((kind for kind, known in _STATUSES if known == status), errors.RolesqlError)(message)
