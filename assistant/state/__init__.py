"""The state store, which holds all that replicas share: policy revisions, the audit log, feedback and releases."""

from typing import Self

from assistant.state.audit import AuditLog, AuditRecord
from assistant.state.audit_filter import AuditFilter
from assistant.state.corrections import CorrectionStore
from assistant.state.drafts import DraftStore
from assistant.state.feedback import FeedbackQueue, FeedbackRecord
from assistant.state.proposals import ProposalStore
from assistant.state.releases import ReleaseStore
from assistant.state.reports import Report, ReportStore
from assistant.state.review import ReviewStore
from assistant.state.revisions import Revision, RevisionStore
from assistant.state.sessions import SessionStore
from assistant.state.store import Store

__all__ = ["AuditFilter", "AuditRecord", "FeedbackRecord", "Report", "Revision", "State"]


class State:
    """Opens the store, and creates or migrates its tables. Every method of its parts blocks, but `audit.append`.

    While the store is down they raise Unavailable, and they work again once it is back.
    """

    def __init__(self, url: str) -> None:
        self._store = Store(url)
        self.revisions = RevisionStore(self._store)
        self.drafts = DraftStore(self._store)
        self.sessions = SessionStore(self._store)
        self.audit = AuditLog(self._store)
        self.feedback = FeedbackQueue(self._store, self.audit)
        self.releases = ReleaseStore(self._store)
        self.corrections = CorrectionStore(self._store)
        self.reports = ReportStore(self._store)
        self.review = ReviewStore(self._store)
        self.proposals = ProposalStore(self._store)

    def close(self) -> None:
        self.audit.close()
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
