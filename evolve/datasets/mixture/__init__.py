"""The starter's training set: a seeded sample of several public sets and of our own questions, sized for a CPU."""

from dataclasses import replace
from pathlib import Path
from random import Random

from assistant.errors import SetupError
from evolve.datasets.mixture.businesses import businesses
from evolve.datasets.mixture.composed import with_composed
from evolve.datasets.mixture.parts import READER, Part, read_all_policy
from evolve.datasets.mixture.schemas_only import bird, ehrsql
from evolve.datasets.mixture.spider import spider
from evolve.datasets.source import DatasetSource, SourceDatabase, file_url


async def read_mixture(folder: Path, databases: Path, seed: int) -> DatasetSource:
    """`folder` holds spider/, training/, chinook/ and hr/. Databases that are made go in `databases`."""
    out = databases.resolve()
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"cannot write {databases}: {error.strerror}. Give another --databases.") from None
    parts = [part for read in (spider, bird, ehrsql) for part in read(folder, out, Random(seed))]
    firms = [*businesses(out), *(_sample_database(folder, name) for name in ("chinook", "hr"))]
    parts += [await with_composed(part, seed + number) for number, part in enumerate(firms)]
    entries = [replace(entry, roles=(READER,)) for part in parts for entry in part.entries]
    return DatasetSource("starter", entries, {part.name: part.origin for part in parts})


def _sample_database(folder: Path, name: str) -> Part:
    file = (folder / name / f"{name}.sqlite").resolve()
    return Part(name, SourceDatabase(file_url(file), file, read_all_policy()), [])
