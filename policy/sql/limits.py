"""How large a statement may be, and the refusal that ends a check early."""

from policy.verdict import Outcome

MAX_CHARACTERS = 100_000
MAX_TOKENS = 20_000
MAX_DEPTH = 50  # parentheses and CASE, one inside another; fits Python's default recursion limit
MAX_BRACKET_DEPTH = 16  # [...] and {...}
MAX_COLUMNS = 2_000  # of one SELECT, with its stars expanded
MAX_QUOTED = 128  # characters of a name that a message repeats

# Work is counted in steps and not in seconds, so that a verdict never depends on the load of the machine.
PARSE_STEPS = 6_000  # tokens read again after a false start
RESOLVE_STEPS = 150_000  # a step is a few microseconds, or ten characters that a star or an alias repeats


class Refusal(Exception):
    """The statement cannot be checked any further."""

    def __init__(self, reason: str, message: str, outcome: Outcome = "invalid"):
        super().__init__(message)
        self.reason = reason
        self.outcome = outcome


def unsupported(what: str) -> Refusal:
    return Refusal("unsupported_syntax", f"{what} is not supported. Write the query without it.")


def not_read_only(what: str) -> Refusal:
    return Refusal("not_read_only", f"Only a read-only query is allowed, and {what} is not one.", "denied")


def too_complex(why: str) -> Refusal:
    return Refusal("too_complex", f"The statement is too complex to check: {why}. Simplify it, or split it.")


def too_deep() -> Refusal:
    return too_complex(f"it nests more than {MAX_DEPTH} levels of parentheses or {MAX_BRACKET_DEPTH} of brackets")


class StepBudget:
    def __init__(self, steps: int, why: str):
        self._left = steps
        self._why = why

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise too_complex(self._why)
