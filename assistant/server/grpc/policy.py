"""PolicyService over gRPC."""

from collections.abc import Callable
from functools import partial

from assistant.server.grpc.records import fill, page
from assistant.service.admin.admin import Admin
from assistant.service.policies.edits import PolicyChange
from assistant.state import Revision
from assistant.v1 import policy_pb2 as pb
from assistant.v1.policy_pb2_grpc import PolicyServiceServicer


class PolicyServicer(PolicyServiceServicer):
    def __init__(self, admin: Callable[[], Admin]) -> None:
        """`admin` acts for whoever makes the current call."""
        self._admin = admin

    async def GetPolicy(self, request: pb.GetPolicyRequest, context: object) -> pb.GetPolicyResponse:
        revision = await self._admin().policy(request.database, request.revision)
        return pb.GetPolicyResponse(revision=_revision(revision, revision.text))

    async def UpdatePolicy(self, request: pb.UpdatePolicyRequest, context: object) -> pb.UpdatePolicyResponse:
        change = await self._admin().update_policy(
            request.database,
            request.text,
            etag=request.etag,
            base_etag=request.base_etag,
            force=request.force,
            comment=request.comment,
            validate_only=request.validate_only,
        )
        return pb.UpdatePolicyResponse(change=_change(change))

    async def ListPolicyRevisions(
        self, request: pb.ListPolicyRevisionsRequest, context: object
    ) -> pb.ListPolicyRevisionsResponse:
        history = partial(self._admin().policy_history, request.database)
        revisions, token = await page(request, history, _revision, "number")
        return pb.ListPolicyRevisionsResponse(revisions=revisions, next_page_token=token)

    async def RollbackPolicy(self, request: pb.RollbackPolicyRequest, context: object) -> pb.RollbackPolicyResponse:
        change = await self._admin().rollback_policy(
            request.database,
            request.revision,
            etag=request.etag,
            comment=request.comment,
            validate_only=request.validate_only,
        )
        return pb.RollbackPolicyResponse(change=_change(change))


def _revision(revision: Revision, text: str = "") -> pb.PolicyRevision:
    return fill(pb.PolicyRevision, vars(revision) | {"etag": revision.etag, "text": text})


def _change(change: PolicyChange) -> pb.PolicyChange:
    return fill(pb.PolicyChange, vars(change) | {"revision": change.revision and _revision(change.revision)})
