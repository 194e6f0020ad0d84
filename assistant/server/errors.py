"""What a caller is told of a failed call, over gRPC and HTTP alike."""

import logging
import uuid

from grpc import StatusCode

from assistant.wire import status_of

log = logging.getLogger(__name__)

_LOGGED_CHARACTERS = 2000


def report(error: Exception, **fields: object) -> tuple[StatusCode, str]:
    """Logs it with these fields. An error whose text was not written for callers goes to the log alone."""
    if status := status_of(error):
        fields |= {"status": status.name, "error": str(error)[:_LOGGED_CHARACTERS]}
        log.warning("call failed", extra={"fields": fields})
        return status, str(error)
    error_id = uuid.uuid4().hex
    log.error("fault", exc_info=error, extra={"fields": fields | {"fault": error_id}})
    return StatusCode.INTERNAL, f"The server failed. Its log has the cause, as fault {error_id}."
