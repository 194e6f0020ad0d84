"""Evolution's dealings with the service, which all go through the state store."""

from dataclasses import dataclass

from assistant.config import Config
from assistant.harness.release import Release, configured_release
from assistant.state import Report, State
from assistant.state.comparison import Comparison
from evolve.archive import Archive, Pair
from evolve.archive.records import GateDecision
from evolve.report.evolution import page

AUTHOR = "evolve"


@dataclass(frozen=True)
class Publisher:
    """`database` is None for a public data set. That says nothing of any database here, so it only makes offers."""

    archive: Archive
    config: Config | None
    database: str | None

    def served(self) -> Release | None:
        if not (self.config and self.database):
            return None
        with State(self.config.state) as state:
            chosen = state.releases.chosen().get(self.database)
            return state.releases.load(chosen) if chosen else configured_release(self.config.model)

    def incumbent(self, round: int, anchor: Pair) -> Pair:
        """What is served; or the last promoted pair, while that waits for approval in its place."""
        earlier = (decision for decision in self.archive.all(GateDecision) if decision.round < round)
        promoted = [decision for decision in earlier if decision.verdict == "promoted"]
        if (release := self.served()) is None:
            return promoted[-1].challenger if promoted else anchor
        served = self.archive.add_release(release, round)
        if any(decision.incumbent == served for decision in promoted) and self._waits(promoted[-1].challenger):
            return promoted[-1].challenger
        return served

    def is_waiting_promotion(self, pair: Pair) -> bool:
        """Whether it has passed the gate, and waits for approval."""
        passed = (decision.challenger for decision in self.archive.all(GateDecision) if decision.verdict == "promoted")
        return pair in passed and self._waits(pair)

    def publish(self, decision: GateDecision, anchor: Pair) -> str:
        """The id of the release that was offered, if one was. Doing this again changes nothing.

        New code waits for an admin, whatever `evolve.publish` says.
        """
        promoted = decision.verdict == "promoted"
        if not (self.config and (promoted or decision.approvable)):
            return ""
        release = self.archive.release(decision.challenger)
        verdict = (
            "passed the gate" if promoted else "did not pass the gate" if decision.shard else "is untested by the gate"
        )
        comment = f"Round {decision.round} on {self.archive.subject} {verdict}. {' '.join(decision.reasons)}"
        with State(self.config.state) as state:
            for database in self._databases(self.config):
                state.releases.add(database, release, AUTHOR, comment=comment, approved=False)
            at_once = promoted and self.config.evolve.publish == "at_once" and self._waits(decision.challenger)
            if not (at_once and self.database) or state.releases.new_code(self.database, release.id):
                return release.id
            # An admin may have switched releases since the test, while this run lay killed.
            if self.incumbent(decision.round, anchor) == decision.incumbent:
                state.releases.commit(state.releases.plan_use(self.database, release.id), AUTHOR, "release.use")
        return release.id

    def attach(self, release: str, comparison: Comparison) -> None:
        if self.config:
            with State(self.config.state) as state:
                for database in self._databases(self.config):
                    state.releases.attach(database, release, comparison)

    def file_report(self, run: str, summary: str, release: str) -> None:
        if self.config:
            html = page(self.archive)
            with State(self.config.state) as state:
                for database in self._databases(self.config):
                    state.reports.save(Report(database, run, summary, release), html)

    def _waits(self, pair: Pair) -> bool:
        if not (self.config and self.database):
            return False
        with State(self.config.state) as state:
            pending = {offer.release for offer in state.releases.offers(self.database) if offer.pending}
        return self.archive.release(pair).id in pending

    def _databases(self, config: Config) -> list[str]:
        return [self.database] if self.database else list(config.databases)
