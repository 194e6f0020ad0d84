"""The console's pages, as a client without scripts sees them."""

import csv
import html
import io
import json
import re
from datetime import UTC, datetime, timedelta

from assistant.cli.demo.console import running_console
from assistant.cli.demo.files import write_company
from assistant.config import load_config
from assistant.server.console import PAGES, roles
from assistant.state import AuditRecord, Report, State
from tests.assistant.server.console.conftest import IDENTITY, TOKENS, serve
from tests.assistant.server.installation import NAMES, POLICY, POLICY_WITHOUT_NAMES, SALARIES


def words(response):
    """What a reader sees."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())


def field(response, name):
    found = re.search(rf'name="{name}"(?: value="([^"]*)"|[^>]*>\n([^<]*)</textarea>)', response.text)
    return html.unescape(found[1] or found[2])


def policy(site):
    with State(site.config.state) as state:
        return state.revisions.latest("company")


async def test_nobody_but_an_admin_reaches_any_page(site, served):
    for who, status in ((None, 401), ("rsk_unknown", 401), ("app", 403)):
        client = served.http(who)
        for method, path in [*PAGES, ("GET", "/elsewhere")]:
            response = await client.request(method, path, data={"base": 1, "text": POLICY_WITHOUT_NAMES})
            assert response.status_code == status, (who, path)
            assert not re.search("company|employees|staff", response.text)
    refused = await served.http().post("/sign-in", data={"token": TOKENS["app"]})
    assert (refused.status_code, "set-cookie" in refused.headers) == (403, False)
    assert {(record.caller, record.outcome) for record in site.audit(action="console.open")} == {("key:app", "denied")}
    assert policy(site).number == 1


async def test_no_form_is_taken_from_another_site(site, served):
    client = served.http()
    await client.post("/sign-in", data={"token": TOKENS["admin"]})
    del client.headers["Origin"]
    save = {"base": 1, "text": POLICY_WITHOUT_NAMES, "token": TOKENS["admin"]}
    for headers in (
        {},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "same-site", "Origin": served.web.url},
    ):
        for path in [*(path for method, path in PAGES if method == "POST"), "/sign-in", "/sign-out"]:
            assert (await client.post(path, data=save, headers=headers)).status_code == 403, path
    assert policy(site).number == 1
    assert (await client.post("/roles/save", data=save, headers={"Sec-Fetch-Site": "same-origin"})).status_code == 303
    assert (await client.post("/v1/describe-schema")).status_code == 401  # the cookie is for pages only


async def test_two_saves_of_one_revision_lose_neither_edit(site, served):
    admin, boss = (served.http(who, follow_redirects=True) for who in ("admin", "boss"))
    await boss.post("/roles/save", data={"base": 1, "text": POLICY_WITHOUT_NAMES})

    elsewhere = POLICY.replace("email: redact", "email: nullify").replace("\n", "\r\n")
    joined = await admin.post("/roles/save", data={"base": 1, "text": elsewhere, "comment": "Stricter"})
    assert policy(site).number == 2
    assert "key:boss saved revision 2 while you were editing" in words(joined)
    assert 'value="Stricter"' in joined.text
    await admin.post("/roles/save", data={name: field(joined, name) for name in ("base", "text")})
    assert policy(site).text == POLICY_WITHOUT_NAMES.replace("email: redact", "email: nullify")

    clash = await boss.post("/roles/save", data={"base": 2, "text": POLICY_WITHOUT_NAMES.replace("redact", "last4")})
    assert re.search(r"<<<<<<< your edit\n.*last4}\n=======\n.*nullify}\n>>>>>>> revision 3", field(clash, "text"))
    unsettled = await boss.post("/roles/save", data={name: field(clash, name) for name in ("base", "text")})
    assert field(unsettled, "text") == field(clash, "text")
    assert "line 13: a conflict is not settled" in words(unsettled)
    assert (await boss.post("/roles/save", data={"text": POLICY})).status_code == 400
    assert policy(site).number == 3


async def test_a_review_shows_errors_and_a_gain_with_errors_is_not_saved(site, served):
    await served.app.check(SALARIES, roles=["staff"])
    await served.app.check(NAMES, roles=["manager"], attributes={"dept": 1})
    text = POLICY.replace("name, dept_id]", "name, salary, nmae]").replace("dept_id = :dept", "dept_id <> :dept")
    text += "tests: [{roles: [staff], sql: SELECT salary FROM employees, expect: deny}]\n"
    review = await served.http("admin", follow_redirects=True).post("/roles/save", data={"base": 1, "text": text})
    for said in (
        "cannot be saved",
        "staff gains employees.salary",
        "'nmae' is no column",
        "0 of 1 tests pass",
        f"denied → allowed {SALARIES}",
        "allowed, filtered → allowed, filtered, on other terms",
    ):
        assert said in words(review)
    assert "Save as" not in words(review)
    assert policy(site).number == 1


async def test_the_grant_form_and_a_new_role(site, served):
    admin = served.http("admin", follow_redirects=True)
    where = {"role": "manager", "schema": "main", "table": "employees"}
    columns = [json.dumps(name) for name in ("id", "name", "email", "salary", "dept_id")]
    form = {
        "base": 1,
        "column": columns,
        "on": [0, 1, 2, 3, 4],
        "mask.2": "redact",
        "rows": "dept_id = :dept",
        "later": "on",
    }
    assert "nothing to save" in words(await admin.post("/roles/grant", params=where, data=form))

    form |= {"on": [0, 1, 2, 4], "mask.1": "last4", "rows": "id = :me"}
    written = "rows: id = :me\n        masks: {email: redact, name: last4}\n        except: [salary]\n"
    assert written in field(await admin.post("/roles/grant", params=where, data=form), "text")
    revoked = await admin.post("/roles/grant", params=where, data=form | {"revoke": 1})
    assert "manager loses employees: id, name" in words(revoked)
    added = await admin.post("/roles/new", data={"base": 1, "name": "intern", "inherits": '"staff"'})
    assert field(added, "text") == POLICY + "  intern:\n    inherits: [staff]\n"


async def test_a_tick_keeps_an_inherited_row_filter_and_the_grant_form_gives_what_it_shows(site):
    site.policy.write_text(POLICY.replace('columns: "*"', "columns: [id]") + "  deputy: {inherits: [manager]}\n")
    async with serve(site) as served:
        admin = served.http("admin", follow_redirects=True)
        where = {"role": "deputy", "schema": "main", "table": "employees"}
        boxes = field(await admin.get("/roles?q=salary&roles=deputy"), "boxes")
        ticked = await admin.post("/roles", data={"base": 1, "boxes": boxes, "on": "0.0"})
        assert "deputy gains employees.salary (rows where dept_id = :dept)" in words(ticked)
        assert "all rows" not in words(ticked)

        assert "An inherited row filter does not limit" in words(await admin.get("/roles/grant", params=where))
        widened = await admin.post("/roles/grant", params=where, data={"base": 1, "column": '"salary"', "on": 0})
        assert "dept_id = :dept -> all rows" in words(widened)


async def test_an_admin_without_the_role_learns_the_verdict_and_no_data(site, served):
    site.model.script = lambda _: "```sql\nSELECT salary FROM employees WHERE name = 'ada'\n```"
    form = {"text": "What does ada earn?", "a.role": '"hr"', "b.role": '"staff"', "rows": "on"}

    holder = await served.http("boss").post("/try", data=form)
    assert re.search("Read 'ada' as 'Ada'.*9100.*staff denied", words(holder))
    assert re.findall(r"<mark[^>]*>(.*?)</mark>", holder.text) == ["salary"]
    assert "roles.staff.tables.employees line 7 employees: [id, name, dept_id]" in words(holder)

    assert "1 reading, blocked" in words(holder)

    for asked in (form, form | {"kind": "sql", "text": SALARIES}):
        seen = words(await served.http("admin").post("/try", data=asked))
        assert re.search("hr (answered|allowed).*Being an admin grants no data", seen)
        assert not re.search("Ada|9100|finds nothing", seen)
    trials = site.audit(action="try", caller="key:admin")
    assert [record.detail["execute"] for record in trials] == [False] * 4
    assert "No column was refused" in words(await served.http("admin").get("/audit"))


async def test_accepted_feedback_answers_the_same_question_for_the_same_roles_only(site, served):
    admin, right = served.http("admin"), "SELECT name FROM employees WHERE name <> 'Ada'"

    async def review(sql, verdict="accept"):
        asked = await served.app.ask("Who else is here?", roles=["staff"])
        await served.app.send_feedback(asked.request_id, helpful=False)
        number = field(await admin.get("/feedback"), verdict)
        return await admin.post("/feedback", data={verdict: number, f"sql.{number}": sql})

    async def answers():
        return [(await served.app.ask("who else is here?", roles=[role])).query for role in ("staff", "hr")]

    refused = await review(SALARIES)
    assert "The correction is refused for staff" in words(refused)
    assert field(refused, "sql.1") == SALARIES
    await review(right, "reject")
    assert await answers() == [NAMES, NAMES]
    await review(right)
    assert await answers() == [right, NAMES]
    assert "<> 'Ada'" in str(site.model.requests[-1])  # for hr, who reads every name, it is an example
    await review("")  # a later word that it is wrong withdraws it
    assert await answers() == [NAMES, NAMES]


async def test_accepted_feedback_about_yesterday_does_not_answer_tomorrow(site, served):
    today = datetime.now(UTC)
    right = f"SELECT name FROM employees WHERE name > '{today - timedelta(days=1):%Y-%m-%d}'"
    for question, lasts in (("Who joined yesterday?", False), (f"Who joined after New Year {today.year}?", True)):
        asked = await served.app.ask(question, roles=["staff"])
        await served.app.send_feedback(asked.request_id, helpful=False, corrected_sql=right)
        with State(site.config.state) as state:
            sent = state.feedback.review(state.feedback.search()[0].id, "admin", accept=True).time
        answers = [await served.app.ask(question, roles=["staff"], now=sent + timedelta(days)) for days in (0, 1)]
        assert [answer.query for answer in answers] == [right, right if lasts else NAMES]


async def test_the_audit_is_filtered_counted_paged_and_exported(site, served):
    old = datetime.now(UTC) - timedelta(days=3)
    with State(site.config.state) as state:
        denied = {"database": "company", "roles": ["staff"], "withheld": ["employees.salary"]}
        state.audit.write(
            AuditRecord("ask", "user:old", "denied", question="=SUM(A1) 연봉 \ud800", time=old, **denied),
            *(AuditRecord("check", "user:bo", "denied", query=f"SELECT {n}", **denied) for n in range(50)),
        )
    await served.app.check("SELECT email FROM employees", roles=["hr"])
    admin = served.http("admin")

    async def found(**filters):
        return (await admin.get("/audit", params=filters)).text.count("<details>")

    first = await admin.get("/audit")
    assert "Most refused employees.salary51" in words(first)
    assert "user:old" in words(await admin.get(re.search(r'"(/audit\?before=\d+)"', first.text)[1]))
    yesterday = f"{old + timedelta(days=2):%Y-%m-%dT%H:%M}"
    assert await found(until=yesterday) == await found(caller="user:old") == 1
    assert await found(role="hr") == await found(column="employees.email") == await found(outcome="allowed") == 1
    assert await found(caller="user:old", since=yesterday) == 0
    exported = await admin.get("/audit.csv", params={"outcome": "denied"})
    rows = list(csv.DictReader(io.StringIO(exported.content.decode("utf-8-sig"))))
    assert (len(rows), rows[-1]["question"]) == (51, "'=SUM(A1) 연봉 \\ud800")
    assert site.audit(action="audit.export")[0].caller == "key:admin"


async def test_empty_pages_and_errors_say_what_to_do(site, monkeypatch):
    (site.folder / "none.yaml").write_text("version: 1\nroles:\n")
    company = {"url": "sqlite:///company.db", "policy": "policy.yaml"}
    site.configure(identity=IDENTITY, databases={"company": company, "new": company | {"policy": "none.yaml"}})
    monkeypatch.setattr(roles, "ROWS", 3)
    async with serve(site) as served:
        admin = served.http("admin")
        for path, status, said in [
            ("/roles?database=new", 200, "Start with New role"),
            ("/try?database=new", 200, "Add one under Roles"),
            ("/roles?q=zzz", 200, "No table or column matches"),
            ("/roles?roles=zzz", 200, "No role matches"),
            ("/roles?at=6&roles=HR,zzz", 200, "Columns 7–8 of 8"),
            ("/audit", 200, "once an app calls"),
            ("/audit?role=zzz", 200, "clear them all"),
            ("/feedback", 200, "SendFeedback"),
            ("/releases", 200, "rolesql evolve run"),
            ("/roles?database=compnay", 404, "Did you mean 'company'"),
            ("/roles?at=-1", 400, "whole number"),
            ("/roles/grant?role=staf&schema=main&table=employees", 400, "Did you mean 'staff'"),
            ("/roles/grant?role=staff&schema=main&table=gone", 404, "Open Roles again"),
            ("/roles/review?restore=9", 404, "no revision 9"),
            ("/roles/review?draft=gone", 404, "kept for 7 days"),
            ("/roles/review", 400, "no edit to review"),
            ("/audit?since=soon", 400, "Write it like"),
            ("/audit.csv?until=0001-01-01T00:00%2B09:00", 400, "Write it like"),
            ("/releases/report?run=none", 404, "no report"),
            ("/nowhere", 404, "from the menu"),
        ]:
            response = await admin.get(path)
            assert (response.status_code, said in words(response)) == (status, True), path
        for path, form in [
            ("/roles", {"on": "9.9"}),
            ("/roles", {"on": "0.0", "boxes": '[["hr"], [["main", 3, "id", [0]]]]'}),
            ("/roles/new", {"name": " "}),
            ("/try", {"a.role": "{"}),
            ("/releases", {"action": "approve"}),
        ]:
            assert (await admin.post(path, data=form)).status_code == 400, form
        with State(site.config.state) as state:
            state.reports.save(Report("new", "1", "Nothing gained."), "<p>Report")
        assert "/releases/report?database=new&amp;run=1" in (await admin.get("/releases?database=new")).text


async def test_the_demo_opens_by_a_link_that_works_once(site, served, tmp_path):
    async def scripted(*_):
        return site.model

    async with running_console(load_config(write_company(tmp_path / "demo")), scripted) as opened:
        first, second = served.http(follow_redirects=True), served.http(follow_redirects=True)
        assert "3 questions in the last 30 days" in words(await first.get(opened.link))
        assert "The largest office should come first" in words(await first.get(f"{opened.url}/feedback"))
        assert "This link has been used" in words(await second.get(opened.link))
        assert (await second.get(f"{opened.url}/roles")).status_code == 401
    assert not site.model.requests
