"""Errors in what an admin wrote. A bad query is never one of these: it gets a verdict."""


class PolicyError(ValueError):
    """A policy, a schema or another file cannot be read. The message gives the place, the cause and the fix."""


class UnknownRole(PolicyError):
    """A caller holds a role that the policy does not define."""


class BrokenReference(PolicyError):
    """A well-formed policy names a role or a tag that it lacks, or inherits in a circle. Lint reports these."""

    def __init__(self, source: str, line: int, code: str, message: str) -> None:
        super().__init__(*error_at(source, line, message).args)
        self.line = line
        self.code = code
        self.message = message


def error_at(source: str, line: int | None, message: str) -> PolicyError:
    return PolicyError(f"{source}, line {line}: {message}" if line else f"{source}: {message}")
