"""Whether the service is working, from its audit log. Each figure is the count of one filter's records."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta

from assistant.state import AuditFilter
from assistant.state.audit import AuditLog

UNANSWERED = "unsure,unanswered,failed"
_COMMONEST = 8


@dataclass(frozen=True)
class Overview:
    days: dict[date, Counter[str]]
    """The questions of each day in UTC by their result, oldest first, and with no day left out."""
    unanswered: list[tuple[str, int]]
    refused: list[tuple[str, int]]
    """The columns, and the tables, that questions were refused."""

    @property
    def results(self) -> Counter[str]:
        return sum(self.days.values(), Counter())

    @property
    def busiest(self) -> int:
        """The most questions in a day."""
        return max(counts.total() for counts in self.days.values())


def read_overview(audit: AuditLog, database: str, days: int) -> Overview:
    """Of the last `days`, of which today is one."""
    first = datetime.now(UTC).date() - timedelta(days - 1)
    questions = AuditFilter(database=database, action="ask", since=datetime.combine(first, time(), UTC))
    by_day: dict[date, Counter[str]] = {first + timedelta(day): Counter() for day in range(days)}
    for (day, result), times in sorted(audit.results_by_day(questions).items()):
        by_day.setdefault(day, Counter())[result] = times
    return Overview(
        by_day,
        audit.questions(replace(questions, result=UNANSWERED)).most_common(_COMMONEST),
        audit.withheld(questions).most_common(_COMMONEST),
    )
