"""The parts of dbt's `manifest.json` that an import reads. Its other keys are passed over."""

import json
import re
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError, model_validator

from policy.errors import error_at


class _Part(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: object) -> object:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class Constraint(_Part):
    type: str = ""
    columns: list[str] = []
    to: str = ""
    to_columns: list[str] = []
    expression: str = ""


class ModelColumn(_Part):
    name: str
    description: str = ""
    constraints: list[Constraint] = []


class Node(_Part):
    """A model, seed, snapshot, source or test."""

    name: str = ""
    resource_type: str = ""
    table_schema: str = Field("", validation_alias="schema")
    table: str = Field("", validation_alias=AliasChoices("identifier", "alias", "name"))
    source_name: str = ""
    description: str = ""
    columns: dict[str, ModelColumn] = {}
    constraints: list[Constraint] = []
    test: str = Field("", validation_alias=AliasPath("test_metadata", "name"))
    arguments: dict[str, Any] = Field({}, validation_alias=AliasPath("test_metadata", "kwargs"))
    parents: list[str] = Field([], validation_alias=AliasPath("depends_on", "nodes"))


class Element(_Part):
    """An entity, a dimension or a measure."""

    name: str
    type: str = ""
    expr: str | int | bool = ""
    agg: str = ""
    non_additive_dimension: object = None

    @property
    def sql(self) -> str:
        return str(self.expr) or self.name


class SemanticModel(_Part):
    name: str
    table: str = Field("", validation_alias=AliasPath("node_relation", "alias"))
    table_schema: str = Field("", validation_alias=AliasPath("node_relation", "schema_name"))
    primary_entity: str = ""
    entities: list[Element] = []
    dimensions: list[Element] = []
    measures: list[Element] = []


class _WhereFilter(_Part):
    where_sql_template: str


class _Filtered(_Part):
    where_filters: list[_WhereFilter] = Field([], validation_alias=AliasPath("filter", "where_filters"))
    where_sql_template: str = Field("", validation_alias=AliasPath("filter", "where_sql_template"))  # dbt 1.6

    @property
    def conditions(self) -> list[str]:
        return list(filter(None, [self.where_sql_template, *(item.where_sql_template for item in self.where_filters)]))


class MetricInput(_Filtered):
    name: str
    alias: str = ""
    offset_window: object = None
    offset_to_grain: object = None


class Aggregation(_Part):
    semantic_model: str
    agg: str
    non_additive_dimension: object = None


class MetricParameters(_Part):
    measure: MetricInput | None = None
    metric_aggregation_params: Aggregation | None = None
    """In the place of `measure`, where a metric is defined on its model."""
    numerator: MetricInput | None = None
    denominator: MetricInput | None = None
    expr: str = ""
    metrics: list[MetricInput] = []


class DbtMetric(_Filtered):
    name: str
    label: str = ""
    description: str = ""
    type: str = ""
    type_params: MetricParameters = MetricParameters()


class DbtManifest(_Part):
    nodes: dict[str, Node]
    sources: dict[str, Node] = {}
    semantic_models: dict[str, SemanticModel] = {}
    metrics: dict[str, DbtMetric] = {}


def read_manifest(text: str, source: str) -> DbtManifest:
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        cause = re.sub(" at$| starting at$", "", error.msg).lower()
        message = f"this is not valid JSON ({cause}, at column {error.colno}). Run `dbt parse` to write it again."
        raise error_at(source, error.lineno, message) from None
    except RecursionError:
        data = None
    match data:
        case {"metadata": {"dbt_schema_version": str(version)}} if "/manifest/" in version:
            pass
        case _:
            raise error_at(source, None, "this is not a dbt manifest. Give target/manifest.json, from `dbt parse`.")
    try:
        return DbtManifest.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
        place = " > ".join(map(str, problem["loc"]))
        raise error_at(source, None, f"{place}: {problem['msg']}. Run `dbt parse` to write it again.") from None
