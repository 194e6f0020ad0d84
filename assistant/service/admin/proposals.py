"""An admin accepts or rejects the descriptions and glossary entries that evolution proposes."""

from asyncio import to_thread

from assistant.errors import BadRequest
from assistant.service.admin.base import MAX_COMMENT, AdminBase
from assistant.service.corrections import notes_in_force
from assistant.state.proposals import NoteProposal


class ProposalAdmin(AdminBase):
    async def proposals(self, database: str) -> list[tuple[NoteProposal, str]]:
        """Each with what the notes now say of its subject."""
        async with self._audit_read("proposal.list", database) as name:
            live, _ = await self._backend.serving(name)
            notes = await to_thread(notes_in_force, live, self._state)
            said = {"description": notes.descriptions, "glossary": notes.glossary}
            found = await to_thread(self._state.proposals.of, name)
            return [(proposal, said[proposal.kind].get(proposal.subject, "")) for proposal in found]

    async def accept(self, database: str, kind: str, subject: str, text: str) -> None:
        async with self._audit_failure("proposal.accept", database) as name:
            if not 0 < len(text := " ".join(text.split())) <= MAX_COMMENT:
                raise BadRequest(f"The text must have from 1 to {MAX_COMMENT:,} characters. Reword it, or reject it.")
            await to_thread(self._state.proposals.accept, name, kind, subject, text, self._caller.name)

    async def reject(self, database: str, kind: str, subject: str) -> None:
        async with self._audit_failure("proposal.reject", database) as name:
            await to_thread(self._state.proposals.reject, name, kind, subject, self._caller.name)

    async def undo(self, database: str, kind: str, subject: str) -> None:
        async with self._audit_failure("proposal.undo", database) as name:
            await to_thread(self._state.proposals.undo, name, kind, subject, self._caller.name)
