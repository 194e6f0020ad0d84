"""Errors that a user can fix. Each message names the cause and the fix, and is safe to show."""


class RolesqlError(Exception):
    """The command line prints these and exits with 2; the server maps each to a gRPC status."""

    def __init__(self, *args: object, quoted: str = "") -> None:
        super().__init__(*args)
        self.quoted = quoted
        """The part of the message that a model server wrote. It may repeat the prompt, with its stored values."""

    @property
    def audit_reason(self) -> str:
        """The message for the audit log, whose readers may have no right to those values."""
        return str(self).replace(self.quoted, "[its text is left out]") if self.quoted else str(self)


class SetupError(RolesqlError):
    """A file, a setting or the installation is wrong."""


class BadRequest(RolesqlError):
    """The request is empty, oversized or malformed."""


class NotFound(RolesqlError):
    """The request names a database, revision, release or record that does not exist."""


class Unauthenticated(RolesqlError):
    """The caller gave no credential, or one that does not verify."""


class Forbidden(RolesqlError):
    """The caller is known, and may not make this call or act for this role."""


class Conflict(RolesqlError):
    """Somebody else changed the thing first."""


class Overloaded(RolesqlError):
    """A queue is full, or a caller has reached its rate limit."""


class Unavailable(RolesqlError):
    """A database, the model or the state store cannot be reached. Trying again may work."""
