"""AdminService over gRPC."""

from collections.abc import AsyncIterator, Callable
from dataclasses import asdict, fields
from datetime import UTC
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from assistant.checkpoint import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from assistant.errors import BadRequest
from assistant.server.grpc.records import fill, page
from assistant.service.admin.admin import Admin
from assistant.service.admin.feedback import FeedbackEntry
from assistant.service.admin.releases import ReleaseEntry
from assistant.state import AuditFilter
from assistant.v1 import admin_pb2 as pb
from assistant.v1.admin_pb2_grpc import AdminServiceServicer

MAX_ADAPTER_BYTES = 4 << 30


class AdminServicer(AdminServiceServicer):
    def __init__(self, admin: Callable[[], Admin]) -> None:
        """`admin` acts for whoever makes the current call."""
        self._admin = admin

    async def ListAuditRecords(
        self, request: pb.ListAuditRecordsRequest, context: object
    ) -> pb.ListAuditRecordsResponse:
        search = partial(self._admin().audit_records, _filter(request))
        records, token = await page(request, search, lambda record: fill(pb.AuditRecord, vars(record)), "id")
        return pb.ListAuditRecordsResponse(records=records, next_page_token=token)

    async def ListReleases(self, request: pb.ListReleasesRequest, context: object) -> pb.ListReleasesResponse:
        entries, replicas = await self._admin().releases(request.database)
        return pb.ListReleasesResponse(
            releases=map(_release, entries), replicas=[fill(pb.Replica, vars(replica)) for replica in replicas]
        )

    async def GetRelease(self, request: pb.GetReleaseRequest, context: object) -> pb.GetReleaseResponse:
        review = await self._admin().release(request.database, request.id)
        entry = review.entry
        reply = pb.GetReleaseResponse(
            release=_release(entry),
            harness_files=entry.manifest.files,
            in_service=review.in_service,
            changes=[fill(pb.PartChange, vars(change)) for change in review.changes],
            comparison=fill(pb.Comparison, asdict(review.comparison)) if review.comparison else None,
        )
        if entry.new_code:
            reply.code_diff, reply.code_digest = entry.new_code.diff, entry.new_code.digest
        return reply

    async def AddRelease(self, requests: AsyncIterator[pb.AddReleaseRequest], context: object) -> pb.AddReleaseResponse:
        requests = aiter(requests)
        first = await anext(requests, pb.AddReleaseRequest())
        with TemporaryDirectory() as folder:
            entry = await self._admin().add_release(
                first.database,
                dict(first.harness_files),
                partial(_receive_adapter, first, requests, Path(folder)),
                model=first.model,
                model_revision=first.model_revision,
                comment=first.comment,
                pending=first.pending,
            )
        return pb.AddReleaseResponse(release=_release(entry))

    async def SwitchRelease(self, request: pb.SwitchReleaseRequest, context: object) -> pb.SwitchReleaseResponse:
        admin = self._admin()
        if request.approve:
            entry = await admin.approve_release(request.database, request.id, request.code_digest, request.replacing)
        else:
            entry = await admin.use_release(request.database, request.id, request.replacing)
        return pb.SwitchReleaseResponse(release=_release(entry))

    async def RollbackRelease(self, request: pb.RollbackReleaseRequest, context: object) -> pb.RollbackReleaseResponse:
        entry = await self._admin().rollback_release(request.database, request.to)
        return pb.RollbackReleaseResponse(release=_release(entry))

    async def DeclineRelease(self, request: pb.DeclineReleaseRequest, context: object) -> pb.DeclineReleaseResponse:
        entry = await self._admin().decline_release(request.database, request.id)
        return pb.DeclineReleaseResponse(release=_release(entry))

    async def DeleteRelease(self, request: pb.DeleteReleaseRequest, context: object) -> pb.DeleteReleaseResponse:
        entry = await self._admin().delete_release(request.database, request.id)
        return pb.DeleteReleaseResponse(release=_release(entry))

    async def ListFeedback(self, request: pb.ListFeedbackRequest, context: object) -> pb.ListFeedbackResponse:
        search = partial(self._admin().feedback, request.database, request.status)
        feedback, token = await page(request, search, _feedback, "id")
        return pb.ListFeedbackResponse(feedback=feedback, next_page_token=token)

    async def ReviewFeedback(self, request: pb.ReviewFeedbackRequest, context: object) -> pb.ReviewFeedbackResponse:
        from assistant.wire import write_answer  # here, so that the other commands start without it

        entry = await self._admin().review_feedback(request.id, accept=request.accept, correction=request.correction)
        result = write_answer(entry.result) if entry.result else None
        return pb.ReviewFeedbackResponse(feedback=_feedback(entry), result=result)

    async def UndoReview(self, request: pb.UndoReviewRequest, context: object) -> pb.UndoReviewResponse:
        return pb.UndoReviewResponse(feedback=_feedback(await self._admin().undo_review(request.id)))

    async def PassWording(self, request: pb.PassWordingRequest, context: object) -> pb.PassWordingResponse:
        entry = await self._admin().pass_wording(request.id, request.question, request.earlier)
        return pb.PassWordingResponse(feedback=_feedback(entry))


def _feedback(entry: FeedbackEntry) -> pb.Feedback:
    return fill(pb.Feedback, vars(entry) | vars(entry.feedback))


def _filter(request: pb.ListAuditRecordsRequest) -> AuditFilter:
    wanted = {field.name: getattr(request, field.name) for field in fields(AuditFilter)}
    for name in ("since", "until"):
        try:
            wanted[name] = wanted[name].ToDatetime(UTC) if request.HasField(name) else None
        except ValueError:
            raise BadRequest(f"`{name}` must be a time between the years 1 and 9999.") from None
    return AuditFilter(**wanted)


def _release(entry: ReleaseEntry) -> pb.Release:
    values = vars(entry) | vars(entry.manifest) | (vars(entry.offer) if entry.offer else {})
    return fill(pb.Release, values | {"status": entry.status, "model": entry.manifest.base})


async def _receive_adapter(
    first: pb.AddReleaseRequest, rest: AsyncIterator[pb.AddReleaseRequest], folder: Path
) -> Path | None:
    if first.adapter_bytes > MAX_ADAPTER_BYTES:
        raise BadRequest(f"An adapter may have {MAX_ADAPTER_BYTES >> 30} GiB. Merge it, and name the model's folder.")
    piece: pb.AddReleaseRequest | None = first
    size = 0
    while piece is not None and size <= first.adapter_bytes:
        for name, content in ((ADAPTER_CONFIG, piece.adapter_config), (ADAPTER_WEIGHTS, piece.adapter_weights)):
            if content:
                with (folder / name).open("ab") as file:
                    size += file.write(content)
        piece = await anext(rest, None)
    if size != first.adapter_bytes:
        raise BadRequest(f"The adapter was to have {first.adapter_bytes:,} bytes, and {size:,} came. Send it again.")
    return folder if size else None
