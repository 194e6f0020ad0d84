"""The tokens that a model reads anew or writes for one decision, which is one question from one role.

The starter's are counted on the real model. The tool loop's are those of a model that never errs, so that no weakness
of a small model counts against it: it refuses in its first turn, or tests the gold SQL once and then gives it.
"""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from assistant import starter
from assistant.databases import open_database
from assistant.harness import Harness, Notes, Question, Toolbox, Usage, answer
from assistant.models import Model, ModelResponse, Request
from assistant.models.download import download
from assistant.models.embedded.template import Template
from assistant.models.protocol import ModelWrapper
from benchmarks.speed.results import Result
from benchmarks.speed.spider import Spider, opened
from evolve.datasets import Case
from evolve.scoring import Scorer
from policy import Guard, Policy, Verdict
from policy.files import read_text
from tests.scripted import ScriptedModel


async def measure(spider: Spider) -> list[Result]:
    cases = list(spider.dataset.cases("select", spider.questions))
    loop = await tool_loop_tokens(spider, cases)
    async with opened() as model:
        outcomes = await spider.ask(cases, budget_tracker := _CountingModel(model), Harness.load(starter.HARNESS))

    def result(work: str, tokens: int) -> Result:
        ours, theirs = tokens / len(outcomes), loop / len(outcomes)
        return Result(work, f"{ours:.1f}", f"a flawless tool loop: {theirs:.1f}", f"{ours / theirs:.2f} of its tokens")

    shared = result(f"tokens a decision, mean of {len(outcomes):,}", budget_tracker.tokens)
    return [
        shared._replace(target="at most 0.2", met=budget_tracker.tokens <= loop / 5),
        result("the same, if roles share no drafts", sum(_spent(outcome.usage) for outcome in outcomes)),
    ]


async def tool_loop_tokens(spider: Spider, cases: list[Case]) -> int:
    harness, cache = Harness.load("tool-loop"), _PerfectCache(Template(download(starter.BASE, starter.REVISION)))
    for name, its_cases in groupby(cases, lambda case: case.database):
        settings = Scorer(spider.dataset).settings(name)
        with open_database(settings.url) as database:
            guard = Guard(database.catalog(), Policy.from_yaml(read_text(settings.policy)))
            for case, row in ((asked, row) for asked in its_cases for row in asked.rows):
                clearance = guard.clearance(row.roles, row.attributes)
                calls = _flawless_calls(case.sql, clearance.check(case.sql))
                model = ScriptedModel(lambda request, calls=calls: calls[len(request.messages) // 2 - 1])
                tools = Toolbox(model, clearance, database, Notes.load(None), name)
                await answer(harness, Question(case.question, case.now), tools)
                for request, call in zip(model.requests, calls, strict=True):
                    cache.run(request, call)
    return cache.computed


def _flawless_calls(sql: str, verdict: Verdict) -> list[str]:
    if verdict.allowed:
        calls = [(tool, {"sql": " ".join(sql.split())}) for tool in ("test_sql", "final_answer")]
    else:
        calls = [("final_answer", {"withheld": verdict.withheld[0]})]
    return [f"<tool_call>{json.dumps({'name': tool, 'arguments': arguments})}" for tool, arguments in calls]


@dataclass
class _PerfectCache:
    """Reads no token twice after the same tokens, within a clearance: better than any back end's."""

    template: Template
    computed: int = 0
    _trees: defaultdict[str | None, dict[int, Any]] = field(default_factory=lambda: defaultdict(dict))

    def run(self, request: Request, call: str) -> None:
        prompt, node = self.template.prompt(request), self._trees[request.cache_salt]
        for place, token in enumerate(prompt.prefix + prompt.rest + self.template.encode(f"{call}</tool_call>")):
            self.computed += place >= len(prompt) or token not in node
            node = node.setdefault(token, {})


class _CountingModel(ModelWrapper):
    """A model that counts its work."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.tokens = 0

    async def complete(self, request: Request) -> ModelResponse:
        reply = await self._model.complete(request)
        self.tokens += _spent(reply)
        return reply


def _spent(usage: ModelResponse | Usage) -> int:
    return usage.prompt_tokens - usage.cached_tokens + usage.output_tokens
