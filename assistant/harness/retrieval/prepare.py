"""Embed a new profile's names and values, so that no question has to wait for that."""

from collections.abc import Callable
from itertools import accumulate

from assistant.harness.notes import Notes
from assistant.harness.retrieval.corpus import Corpus
from assistant.harness.retrieval.embeddings import Embeddings
from assistant.harness.retrieval.encoder import is_turned_off
from assistant.harness.schema import schema_of
from assistant.profile import Profile, VisibleProfile
from policy import Catalog, Guard, Policy
from policy.files import dump_yaml
from policy.rules.names import written_form


def embed_profile(
    profile: Profile, catalog: Catalog, notes: Notes, on_progress: Callable[[int, int], None] = lambda done, total: None
) -> None:
    """It blocks, and may download the model. Whatever it leaves out is embedded when a question first needs it."""
    texts: list[str] = []
    if not is_turned_off():
        clearance = Guard(catalog, open_policy(catalog)).clearance(["reader"], {})
        texts = list(dict.fromkeys(Corpus(schema_of(catalog, notes), VisibleProfile(profile, clearance)).texts))
    for done in accumulate(Embeddings(profile.path).renew(texts)):
        on_progress(done, len(texts))


def open_policy(catalog: Catalog) -> Policy:
    """Its one role, `reader`, reads every table."""
    others = sorted(catalog.schemas - {catalog.schema})
    wildcards = ["*", *(f"{written_form(schema)}.*" for schema in others)]
    return Policy.from_yaml(dump_yaml({"version": 1, "roles": {"reader": {"tables": dict.fromkeys(wildcards, "*")}}}))
