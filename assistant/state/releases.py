"""Which releases each database has, which one it should serve, and what the replicas made of that."""

from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from sqlalchemy import Connection, delete, exc, func, insert, select, tuple_, update

from assistant.errors import BadRequest, Conflict, NotFound
from assistant.state import tables
from assistant.state.artifacts import ArtifactStore, NewCode, ReleaseManifest, new_code
from assistant.state.audit import AuditRecord, write_records
from assistant.state.comparison import Comparison, read_comparison
from assistant.state.store import Store, changes

if TYPE_CHECKING:
    from assistant.harness.release import Release

REPLICA_SILENCE = timedelta(minutes=3)
"""A replica that has not reported for this long is taken to have stopped."""

_offers, _switches, _replicas = tables.offers, tables.switches, tables.replicas


@dataclass(frozen=True)
class ReleaseOffer:
    """A release as offered to one database. Its examples may hold that database's values, so no other may use it."""

    database: str
    release: str
    time: datetime
    author: str
    comment: str
    approver: str
    """Empty until the release is approved."""
    decliner: str = ""

    @property
    def pending(self) -> bool:
        return not (self.approver or self.decliner)


@dataclass(frozen=True)
class ReleaseSwitch:
    """A choice of release. Number 0 is the state before any, and no release means the configured one."""

    database: str
    number: int = 0
    release: str | None = None
    rolls_back_to: int = 0


@dataclass(frozen=True)
class ReplicaStatus:
    name: str
    database: str
    time: datetime
    serving: str
    failed: str
    """The release that it should be serving and could not load."""
    error: str


class ReleaseStore:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._artifacts = ArtifactStore(store)

    def add(self, database: str, release: "Release", author: str, *, comment: str = "", approved: bool = True) -> None:
        """Keeps the release without serving it. One with new code waits for approval, whatever `approved` says.

        Adding the same content again changes nothing, but that its author may reword the comment while it waits.
        """
        self._artifacts.put(release)
        approved = approved and not self.new_code(database, release.id)
        offer = ReleaseOffer(database, release.id, datetime.now(UTC), author, comment, author if approved else "")
        new = self._store.upsert(_offers).values(vars(offer)).on_conflict_do_nothing()
        reworded = update(_offers).filter_by(database=database, release=release.id, author=author, approver="")
        reworded = reworded.where(_offers.c.comment != comment).values(comment=comment)
        with self._store.write() as connection:
            if changes(connection, new) or (comment and connection.execute(reworded).rowcount):
                write_records(connection, AuditRecord("release.add", author, database=database, release=release.id))

    def attach(self, database: str, release_id: str, comparison: Comparison) -> None:
        """Keeps an offer's scores, in place of earlier ones."""
        change = update(_offers).filter_by(database=database, release=release_id)
        with self._store.write() as connection:
            connection.execute(change.values(comparison=asdict(comparison)))

    def comparison(self, database: str, release_id: str) -> Comparison | None:
        with self._store.read() as connection:
            stored = connection.scalar(select(_offers.c.comparison).filter_by(database=database, release=release_id))
        return read_comparison(stored) if stored else None

    def decline(self, database: str, release_id: str, admin: str) -> None:
        """Ends its wait. It can still be approved, and adding it again does not offer it anew."""
        waiting = update(_offers).filter_by(database=database, release=release_id, approver="", decliner="")
        with self._store.write() as connection:
            if changes(connection, waiting.values(decliner=admin)):
                write_records(connection, AuditRecord("release.decline", admin, database=database, release=release_id))
            elif approver := _locked_approver(connection, database, release_id):
                raise Conflict(f"Release {release_id} was approved by {approver}. Roll it back, or delete it.")

    def delete(self, database: str, release_id: str, admin: str) -> None:
        """Rollbacks then pass over it. Its files go too, unless another database has it."""
        own = {"database": database, "release": release_id}
        with self._store.write() as connection:
            _locked_approver(connection, database, release_id)
            if _find_switch(connection, database).release == release_id:
                raise Conflict(f"Release {release_id} is in service. Switch to another, or roll back, first.")
            for number in connection.scalars(select(_switches.c.number).filter_by(**own)).all():
                back = _find_switch(connection, database, number).rolls_back_to
                later = update(_switches).filter_by(database=database, rolls_back_to=number)
                connection.execute(later.values(rolls_back_to=back))
            connection.execute(delete(_switches).filter_by(**own))
            connection.execute(delete(_offers).filter_by(**own))
            if not connection.scalar(select(func.count()).where(_offers.c.release == release_id)):
                self._artifacts.remove(connection, release_id)
            write_records(connection, AuditRecord("release.delete", admin, database=database, release=release_id))

    def load(self, release_id: str) -> "Release":
        return self._artifacts.load(release_id)

    def manifest(self, release_id: str) -> ReleaseManifest:
        return self._artifacts.manifest(release_id)

    def offers(self, database: str) -> list[ReleaseOffer]:
        """Newest first."""
        query = select(*(_offers.c[field.name] for field in fields(ReleaseOffer))).filter_by(database=database)
        with self._store.read() as connection:
            return [ReleaseOffer(**row) for row in connection.execute(query.order_by(_offers.c.time.desc())).mappings()]

    def new_code(self, database: str, release_id: str) -> NewCode | None:
        """What needs reading before this release may serve: its skills, where they are not those served now.

        Nobody has approved the skills of the configured release, so they count for nothing here.
        """
        with self._store.read() as connection:
            if connection.scalar(select(_offers.c.approver).filter_by(database=database, release=release_id)):
                return None
            served = _find_switch(connection, database).release
        return new_code(self.manifest(served).files if served else {}, self.manifest(release_id).files)

    def check_read(self, switch: ReleaseSwitch, code_digest: str) -> NewCode | None:
        """The switch's new code. Raises unless `code_digest` shows that an admin was given that very diff."""
        code = self.new_code(switch.database, switch.release) if switch.release else None
        if code and code_digest != code.digest:
            how = f"Run `rolesql release approve {switch.release}`, which shows it."
            if code_digest:
                raise Conflict(f"The new code of release {switch.release} is not the diff that you saw. {how}")
            raise BadRequest(f"Release {switch.release} has new code, which an admin must read first. {how}")
        return code

    def chosen(self) -> dict[str, str]:
        """What each database should serve, leaving out those on the configured release. Cheap enough to poll."""
        newest = select(_switches.c.database, func.max(_switches.c.number)).group_by(_switches.c.database)
        query = select(_switches).where(tuple_(_switches.c.database, _switches.c.number).in_(newest))
        with self._store.read() as connection:
            return {row.database: row.release for row in connection.execute(query) if row.release}

    def fallbacks(self, database: str) -> list[str | None]:
        """The current choice, then each that a rollback would reach. The last is None, the configured release."""
        with self._store.read() as connection:
            switches = [_find_switch(connection, database)]
            while switches[-1].release:
                switches.append(_find_switch(connection, database, switches[-1].rolls_back_to))
        return list(dict.fromkeys(switch.release for switch in switches))

    def plan_use(self, database: str, release_id: str | None) -> ReleaseSwitch:
        """The switch to this release, to be tried and then committed."""
        with self._store.read() as connection:
            current = _find_switch(connection, database)
        # Choosing the same release again asks the replicas to retry; it is no new step to roll back.
        back = current.rolls_back_to if current.release == release_id else current.number
        return ReleaseSwitch(database, current.number + 1, release_id, back)

    def plan_rollback(self, database: str) -> ReleaseSwitch:
        """The switch that undoes the last one. Another rollback goes further back, not forward again."""
        with self._store.read() as connection:
            current = _find_switch(connection, database)
            earlier = _find_switch(connection, database, current.rolls_back_to)
            while earlier.number and earlier.release == current.release:  # what came between has been deleted
                earlier = _find_switch(connection, database, earlier.rolls_back_to)
        if current.release is None and earlier.number == 0:
            raise BadRequest(f"{database} is on the release in rolesql.yaml, with none before it to roll back to.")
        return ReleaseSwitch(database, current.number + 1, earlier.release, earlier.rolls_back_to)

    def commit(self, switch: ReleaseSwitch, author: str, action: str, code_digest: str = "") -> None:
        """Serving a release approves it. Every switch comes through here, and none brings in code that is unread."""
        code = self.check_read(switch, code_digest)
        detail = {"code": list(code.files), "code_digest": code.digest} if code else {}
        entry = AuditRecord(action, author, database=switch.database, release=switch.release or "", detail=detail)
        waiting = update(_offers).filter_by(database=switch.database, release=switch.release, approver="")
        try:
            with self._store.write() as connection:
                if switch.release:
                    _locked_approver(connection, switch.database, switch.release)
                connection.execute(insert(_switches), vars(switch))
                connection.execute(waiting.values(approver=author, decliner=""))
                write_records(connection, entry)
        except exc.IntegrityError:
            raise Conflict(f"Somebody else has just switched the release of {switch.database}. Look again.") from None

    def report(self, replica: str, database: str, *, serving: str, failed: str | None = None, error: str = "") -> None:
        """A replica says this after each attempt to load, and every minute."""
        now = datetime.now(UTC)
        status = {"time": now, "serving": serving, "failed": failed or "", "error": error}
        row = self._store.upsert(_replicas).values(name=replica, database=database, **status)
        with self._store.write() as connection:
            known = connection.scalar(select(_replicas.c.failed).filter_by(name=replica, database=database))
            connection.execute(row.on_conflict_do_update(index_elements=["name", "database"], set_=status))
            connection.execute(delete(_replicas).where(_replicas.c.time < now - REPLICA_SILENCE))
            if failed and failed != known:
                entry = AuditRecord(
                    "release.load", f"replica:{replica}", "failed", database=database, release=failed, reason=error
                )
                write_records(connection, entry)

    def retire(self, replica: str) -> None:
        with self._store.write() as connection:
            connection.execute(delete(_replicas).filter_by(name=replica))

    def replicas(self, database: str) -> list[ReplicaStatus]:
        alive = _replicas.c.time >= datetime.now(UTC) - REPLICA_SILENCE
        query = select(_replicas).where(_replicas.c.database == database, alive).order_by(_replicas.c.name)
        with self._store.read() as connection:
            return [ReplicaStatus(**row) for row in connection.execute(query).mappings()]


def _locked_approver(connection: Connection, database: str, release_id: str) -> str:
    """The lock keeps a release from being deleted while it is switched to."""
    query = select(_offers.c.approver).filter_by(database=database, release=release_id).with_for_update()
    approver: str | None = connection.scalar(query)
    if approver is None:
        raise NotFound(f"Release {release_id} has been deleted. `rolesql release list` shows the others.")
    return approver


def _find_switch(connection: Connection, database: str, number: int | None = None) -> ReleaseSwitch:
    """The newest, unless a number is given."""
    query = select(_switches).where(_switches.c.database == database).order_by(_switches.c.number.desc()).limit(1)
    if number is not None:
        query = query.where(_switches.c.number == number)
    row = connection.execute(query).mappings().first()
    return ReleaseSwitch(**row) if row else ReleaseSwitch(database)
