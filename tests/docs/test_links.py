import re
import subprocess
import sys
from pathlib import Path

from tests.docs.pages import PAGES, ROOT


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_public_surface_lists_every_command():
    shown = subprocess.check_output([Path(sys.executable).with_name("rolesql"), "--help"], text=True)
    commands = re.findall(r"^\W{1,2}([a-z]+) {2}", shown.partition("Commands")[2], re.MULTILINE)
    page = (ROOT / "docs/api.md").read_text("utf-8")
    assert "ask" in commands
    assert [name for name in commands if not re.search(rf"`(rolesql )?{name}\b", page)] == []
