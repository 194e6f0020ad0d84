"""The calls of PolicyService and AdminService, as the commands make them."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, Protocol, TypeVar

from assistant.v1 import admin_pb2 as pb
from assistant.v1 import policy_pb2
from assistant.v1.admin_pb2_grpc import AdminServiceStub
from assistant.v1.policy_pb2_grpc import PolicyServiceStub

_PAGE_SIZE = 1000

Request = TypeVar("Request")
Response = TypeVar("Response")


class Sender(Protocol):
    """Calls a method of one of the two services, and waits for its response."""

    def __call__(self, method: Callable[[Request], Response], request: Request, /) -> Response: ...


class AdminClient:
    """Keyword arguments are the fields of the call's request."""

    def __init__(self, policy: PolicyServiceStub, admin: AdminServiceStub, send: Sender) -> None:
        self._policy, self._admin, self._send = policy, admin, send

    def policy(self, **fields: Any) -> policy_pb2.PolicyRevision:
        return self._send(self._policy.GetPolicy, policy_pb2.GetPolicyRequest(**fields)).revision

    def update_policy(self, **fields: Any) -> policy_pb2.PolicyChange:
        return self._send(self._policy.UpdatePolicy, policy_pb2.UpdatePolicyRequest(**fields)).change

    def rollback_policy(self, **fields: Any) -> policy_pb2.PolicyChange:
        return self._send(self._policy.RollbackPolicy, policy_pb2.RollbackPolicyRequest(**fields)).change

    def policy_revisions(self, limit: int, **fields: Any) -> Iterator[policy_pb2.PolicyRevision]:
        pages = self._pages(self._policy.ListPolicyRevisions, policy_pb2.ListPolicyRevisionsRequest(**fields), limit)
        return islice((revision for page in pages for revision in page.revisions), limit)

    def audit_records(self, limit: int | None, **fields: Any) -> Iterator[pb.AuditRecord]:
        pages = self._pages(self._admin.ListAuditRecords, pb.ListAuditRecordsRequest(**fields), limit)
        return islice((record for page in pages for record in page.records), limit)

    def releases(self, **fields: Any) -> pb.ListReleasesResponse:
        return self._send(self._admin.ListReleases, pb.ListReleasesRequest(**fields))

    def release(self, **fields: Any) -> pb.GetReleaseResponse:
        return self._send(self._admin.GetRelease, pb.GetReleaseRequest(**fields))

    def add_release(self, pieces: Iterable[dict[str, Any]], **fields: Any) -> pb.Release:
        # The first is made here, where an error in it reaches the user; gRPC makes the rest on a thread of its own.
        requests = chain([pb.AddReleaseRequest(**fields)], (pb.AddReleaseRequest(**piece) for piece in pieces))
        return self._send(self._admin.AddRelease, requests).release

    def switch_release(self, **fields: Any) -> pb.Release:
        return self._send(self._admin.SwitchRelease, pb.SwitchReleaseRequest(**fields)).release

    def rollback_release(self, **fields: Any) -> pb.Release:
        return self._send(self._admin.RollbackRelease, pb.RollbackReleaseRequest(**fields)).release

    def decline_release(self, **fields: Any) -> pb.Release:
        return self._send(self._admin.DeclineRelease, pb.DeclineReleaseRequest(**fields)).release

    def delete_release(self, **fields: Any) -> pb.Release:
        return self._send(self._admin.DeleteRelease, pb.DeleteReleaseRequest(**fields)).release

    def feedback(self, limit: int, **fields: Any) -> Iterator[pb.Feedback]:
        pages = self._pages(self._admin.ListFeedback, pb.ListFeedbackRequest(**fields), limit)
        return islice((feedback for page in pages for feedback in page.feedback), limit)

    def review_feedback(self, **fields: Any) -> pb.ReviewFeedbackResponse:
        return self._send(self._admin.ReviewFeedback, pb.ReviewFeedbackRequest(**fields))

    def undo_review(self, **fields: Any) -> pb.Feedback:
        return self._send(self._admin.UndoReview, pb.UndoReviewRequest(**fields)).feedback

    def pass_wording(self, **fields: Any) -> pb.Feedback:
        return self._send(self._admin.PassWording, pb.PassWordingRequest(**fields)).feedback

    def _pages(self, method: Callable[[Any], Response], request: Any, limit: int | None) -> Iterator[Response]:
        request.page_size = min(limit or _PAGE_SIZE, _PAGE_SIZE)
        while True:
            page: Any = self._send(method, request)
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token
