"""Two admins edit at random, by every route. A revoked right returns only from somebody who has seen the revocation."""

import random
from asyncio import to_thread
from collections import Counter
from contextlib import redirect_stdout
from io import StringIO

import grpc
import pytest
import yaml

from assistant.cli.admin import revisions as commands
from assistant.errors import Conflict, SetupError
from assistant.service.policies.policy_file import reconcile
from assistant.state import State
from assistant.v1 import policy_pb2 as pb
from assistant.v1.policy_pb2_grpc import PolicyServiceStub
from policy import Catalog, Guard, Policy
from tests.assistant.server.console.conftest import TOKENS, serve
from tests.assistant.server.console.test_console import field
from tests.assistant.server.installation import SCHEMA

CATALOG = Catalog.from_ddl(SCHEMA, "sqlite")
COLUMNS = ("name", "email", "salary")
ROUTES = ("apply", "serve", "etag", "no etag", "console", "console", "rollback")
STEPS = 50


def rights(text):
    guard = Guard(CATALOG, Policy.from_yaml(text))
    pairs = ((role, column) for role in guard.policy.roles for column in COLUMNS)
    return {(role, column) for role, column in pairs if guard.check(f"SELECT {column} FROM employees", [role]).allowed}


def written(roles):
    """A list that two roles share comes out as an anchor."""
    return yaml.safe_dump({"version": 1, "roles": roles}, default_flow_style=None, sort_keys=False)


def edited(text, rng):
    roles = yaml.safe_load(text)["roles"]
    name, unused = rng.choice(list(roles)), [name for name in "abcde" if name not in roles]
    is_parent = any(name in role.get("inherits", ()) for role in roles.values())
    kind = rng.choice(("tick", "tick", "tick", "tick", "copy", "rename", "inherit", "wildcard"))
    if kind == "copy" and unused:
        roles[unused[0]] = roles[name] | {"tables": dict(roles[name]["tables"])}
    elif kind == "rename" and unused and not is_parent and name != "a":
        roles[unused[0]] = roles.pop(name)
    elif kind == "inherit" and name != "a":
        roles[name]["inherits"] = [] if roles[name].get("inherits") else ["a"]
    elif kind == "wildcard":
        roles[name]["tables"]["employees"] = {"columns": "*", "except": [rng.choice(COLUMNS)]}
    else:
        grant = roles[name]["tables"]["employees"]
        held = set(grant) if isinstance(grant, list) else {"id", *COLUMNS} - set(grant["except"])
        roles[name]["tables"]["employees"] = sorted(held ^ {rng.choice(COLUMNS)})
    return written(roles)


class Admin:
    def __init__(self, name, site, served, state):
        self.name, self._state, self._file = name, state, site.folder / f"{name}.yaml"
        self._http, self._stub = served.http(name, follow_redirects=True), PolicyServiceStub(served.app.channel)
        self._server = {"server": str(served.app.address), "token": TOKENS[name]}

    async def look(self):
        await to_thread(commands.show, out=self._file, **self._server)
        self.seen = self._state.revisions.latest("company")

    async def send(self, route, text):
        """A conflict saves nothing."""
        if route in ("apply", "serve"):
            self._file.write_text(text)
        try:
            if route == "apply":
                await to_thread(commands.apply, self._file, **self._server)
            elif route == "serve":
                await to_thread(reconcile, self._state, "company", self._file, CATALOG)
            elif route == "rollback":
                await to_thread(commands.rollback, max(1, self.seen.number - 1), **self._server)
            elif route == "console":
                page = await self._http.post("/roles/save", data={"base": self.seen.number, "text": text})
                if "both are kept" in page.text:
                    await self._http.post("/roles/save", data={name: field(page, name) for name in ("base", "text")})
            else:
                request = pb.UpdatePolicyRequest(text=text, etag=self.seen.etag if route == "etag" else "")
                call = self._stub.UpdatePolicy(request, metadata=[("authorization", f"Bearer {TOKENS[self.name]}")])
                assert await call.code() in (grpc.StatusCode.OK, grpc.StatusCode.ABORTED)
        except (Conflict, SetupError):
            pass


@pytest.mark.parametrize("seed", range(2))
async def test_a_revoked_right_returns_only_from_an_admin_who_saw_the_revocation(site, seed):
    rng, revoked_in, outcomes = random.Random(seed), {}, Counter()
    site.policy.write_text(written({name: {"tables": {"employees": ["id", *COLUMNS]}} for name in "abc"}))
    async with serve(site) as served:
        state = served.stack.enter_context(State(site.config.state))
        served.stack.enter_context(redirect_stdout(StringIO()))
        admins = [Admin(name, site, served, state) for name in ("admin", "boss")]
        for admin in admins:
            await admin.look()
        for _ in range(STEPS):
            admin, route, before = rng.choice(admins), rng.choice(ROUTES), state.revisions.latest("company")
            seen, text = admin.seen, edited(admin.seen.text, rng)
            await admin.send(route, text)
            after = state.revisions.latest("company")
            outcomes[seen.number == before.number, after.number > before.number] += 1
            if after.number > before.number:
                held, holds = rights(before.text), rights(after.text)
                for right in (holds - held) & revoked_in.keys():
                    assert revoked_in[right] <= seen.number, (route, right, before.text, after.text)
                if route != "rollback":
                    assert not holds & (rights(seen.text) - rights(text)), (route, text, after.text)
                revoked_in |= dict.fromkeys(held - holds, after.number)
            if after.number > before.number or rng.random() < 0.5:
                await admin.look()
    assert all(outcomes[case] for case in ((True, True), (False, True), (False, False))), outcomes
