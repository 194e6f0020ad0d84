"""The state store: policy revisions, the audit log, feedback, releases and reports."""

from assistant.state.audit import AuditFilter, AuditRecord
from assistant.state.feedback import FeedbackRecord
from assistant.state.reports import Report
from assistant.state.revisions import Revision
from assistant.state.state import State

__all__ = ["AuditFilter", "AuditRecord", "FeedbackRecord", "Report", "Revision", "State"]
