"""Descriptions, accepted values, joins and metrics, from a dbt project."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from textwrap import shorten

from sqlglot import exp
from sqlglot.errors import SqlglotError

from assistant.harness.notes import Metric
from assistant.harness.schema import Name
from assistant.notes.additions import Additions
from assistant.notes.dbt_metrics import MetricTranslator, Untranslatable
from assistant.notes.manifest import Constraint, DbtManifest, Node
from assistant.profile.joins import Join
from policy import Table
from policy.catalog import fold

_DESCRIPTION_CHARACTERS = 300
_MOST_VALUES = 30
_MISSING = "what the database does not have"
_REFERENCE = re.compile(r"(ref|source)\((.*?)\)")


def add_manifest(additions: Additions, manifest: DbtManifest) -> None:
    importer = _ManifestImporter(additions, manifest)
    importer.add_descriptions()
    importer.add_joins()
    importer.add_metrics()


class _ManifestImporter:
    def __init__(self, additions: Additions, manifest: DbtManifest) -> None:
        self._additions = additions
        self._manifest = manifest
        self._named: defaultdict[str, list[Table]] = defaultdict(list)
        for known in additions.catalog.tables:
            self._named[fold(known.name)].append(known)
        nodes = manifest.nodes | manifest.sources
        self._nodes = {id_: n for id_, n in nodes.items() if n.resource_type in ("model", "seed", "snapshot", "source")}
        self._tables = {id_: self._table(node.table, node.table_schema) for id_, node in self._nodes.items()}
        self._semantic = [
            (model, modelled)
            for model in manifest.semantic_models.values()
            if (modelled := self._table(model.table, model.table_schema))
        ]

    def add_descriptions(self) -> None:
        texts: defaultdict[Name, list[str]] = defaultdict(list)
        for id_, node in self._nodes.items():
            if table := self._tables[id_]:
                columns = ((self._column(table, column.name), column.description) for column in node.columns.values())
                for name, description in [(Name(table), node.description), *columns]:
                    if name and not texts[name] and (text := _brief(description)):
                        texts[name].append(text)
        for test, name in self._tests("accepted_values"):
            values = test.arguments.get("values")
            is_list = isinstance(values, list) and 0 < len(values) <= _MOST_VALUES and "{{" not in str(values)
            if values and is_list and self._additions.may_list_values(name):
                texts[name] = [*(text.rstrip(".") for text in texts[name]), f"One of: {', '.join(map(str, values))}"]
        for name, parts in texts.items():
            self._additions.describe(name, ". ".join(parts))

    def add_joins(self) -> None:
        for test, name in self._tests("relationships"):
            target = self._referenced(str(test.arguments.get("to")), test.parents)
            self._add_join(name.table, [str(name.column)], target, [str(test.arguments.get("field"))])
        for id_, node in self._nodes.items():
            on_columns = (([column.name], key) for column in node.columns.values() for key in column.constraints)
            for columns, key in [*((key.columns, key) for key in node.constraints), *on_columns]:
                if key.type == "foreign_key" and (table := self._tables[id_]):
                    self._add_join(table, columns, *self._target_of(key))
        keys = [
            (entity, table) for model, table in self._semantic for entity in model.entities if entity.sql.isidentifier()
        ]
        for foreign, table in (key for key in keys if key[0].type == "foreign"):
            for entity, target in keys:
                if entity.name == foreign.name and entity.type in ("primary", "unique"):
                    self._add_join(table, [foreign.sql], target, [entity.sql])

    def add_metrics(self) -> None:
        translator = MetricTranslator(self._additions.catalog, self._semantic, self._manifest.metrics.values())
        for metric in self._manifest.metrics.values():
            name, description = metric.name.replace("_", " "), _brief(metric.description)
            if description.startswith("Metric created from measure"):
                description = ""
            try:
                sql, tables = translator.translate(metric)
            except Untranslatable as error:
                self._additions.leave_out(f"the SQL of metrics that {error}", metric.name)
                if description:
                    self._additions.define(name, description)
                continue
            label = metric.label.replace("_", " ").strip()
            synonyms = (label,) if fold(label) not in ("", fold(name)) else ()
            self._additions.add_metric(Metric(name=name, synonyms=synonyms, description=description, sql=sql), tables)

    def _tests(self, kind: str) -> Iterator[tuple[Node, Name]]:
        for test in self._manifest.nodes.values():
            if test.test == kind and (table := self._referenced(str(test.arguments.get("model")), test.parents)):
                column = str(test.arguments.get("column_name", ""))
                if name := self._column(table, column):
                    yield test, name

    def _referenced(self, call: str, among: Sequence[str]) -> Table | None:
        """The table of `ref('orders')` or `source('crm', 'people')`."""
        if found := _REFERENCE.search(call):
            names = re.findall(r"""(?<![=\w])['"]([^'"]+)['"]""", found[2])
            for id_ in among:
                node = self._nodes.get(id_)
                if (
                    node
                    and names[-1:] == [node.name]
                    and node.source_name == (names[0] if found[1] == "source" else "")
                ):
                    return self._tables[id_]
        return None

    def _target_of(self, key: Constraint) -> tuple[Table | None, list[str]]:
        """`dbt parse` leaves a `ref`, and `dbt run` the table's name. An older project has both in `expression`."""
        to, columns = key.to, key.to_columns
        if not to and (found := re.fullmatch(r"(.+?)\s*\((.+)\)", key.expression.strip())):
            to, columns = found[1], [column.strip() for column in found[2].split(",")]
        if _REFERENCE.search(to):
            return self._referenced(to, list(self._nodes)), columns
        with suppress(SqlglotError):
            written = exp.to_table(to, dialect=self._additions.catalog.dialect)
            return self._table(written.name, written.text("db")), columns
        return None, columns

    def _add_join(self, table: Table, columns: list[str], target: Table | None, references: list[str]) -> None:
        if target and len(columns) == len(references) > 0:
            near = tuple(str(name.column) for column in columns if (name := self._column(table, column)))
            far = tuple(str(name.column) for column in references if (name := self._column(target, column)))
            if len(near) == len(far) == len(columns):
                self._additions.add_join(Join(table.key, near, target.key, far, "notes"))

    def _table(self, name: str, schema: str) -> Table | None:
        """A manifest often comes from a developer's own schema, so a name that is unique needs no schema to match."""
        named = self._named.get(fold(name), [])
        in_schema = [table for table in named if fold(table.schema.rpartition(".")[2]) == fold(schema)]
        if not (found := in_schema or (named if len(named) == 1 else [])):
            self._additions.leave_out(_MISSING, name)
        return next((table for table in found if table.name == name), found[0] if found else None)

    def _column(self, table: Table, name: str) -> Name | None:
        name = name.strip('"`')
        if column := table.column(name) or next(iter(table.columns_like(name)), None):
            return Name(table, column.name)
        self._additions.leave_out(_MISSING, self._additions.catalog.label(table, name))
        return None


def _brief(description: str) -> str:
    """Its first paragraph, on one line. A doc block can run to pages, and a prompt has room for none."""
    paragraphs = (part for part in re.split(r"\n\s*\n", description) if re.match(r"\s*[^\s#|]", part))
    return shorten(next(paragraphs, ""), _DESCRIPTION_CHARACTERS, placeholder="…")
