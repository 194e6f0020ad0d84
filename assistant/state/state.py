"""Everything that replicas share."""

from typing import Self

from assistant.state.audit import AuditLog
from assistant.state.feedback import FeedbackQueue
from assistant.state.releases import ReleaseStore
from assistant.state.reports import ReportStore
from assistant.state.revisions import RevisionStore
from assistant.state.store import Store


class State:
    """Opens the store, and creates or migrates its tables. Every method of its parts blocks, but `audit.append`.

    While the store is down they raise Unavailable, and they work again once it is back.
    """

    def __init__(self, url: str) -> None:
        self._store = Store(url)
        self.revisions = RevisionStore(self._store)
        self.audit = AuditLog(self._store)
        self.feedback = FeedbackQueue(self._store, self.audit)
        self.releases = ReleaseStore(self._store)
        self.reports = ReportStore(self._store)

    def close(self) -> None:
        self.audit.close()
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
