"""The manual's Python snippets and its links. The Rust tests run its transcripts."""

import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# These need environments of their own, whose test runs include this file.
FRAMEWORKS = ["airflow", "tabsdata", "tabsdatak"]


def name_of(page):
    return str(page.relative_to(ROOT))


def framework_of(code):
    uses = [name for name in FRAMEWORKS if re.search(rf"^from (chload\.)?{name}\b", code, re.M)]
    return uses[0] if uses else "chload"


def programs():
    """The snippets of each page as one program, apart from those for another framework."""
    for page in PAGES:
        by_framework = {}
        for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.S):
            by_framework.setdefault(framework_of(code), []).append(code)
        for framework, snippets in by_framework.items():
            yield pytest.param(
                framework, "\n".join(snippets), id=f"{name_of(page)}-with-{framework}"
            )


@pytest.mark.parametrize(("framework", "program"), list(programs()))
def test_snippets_run(framework, program, dest, environment, tmp_path):
    if not importlib.util.find_spec(framework):
        pytest.skip(f"{framework} is not installed")
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    (tmp_path / "page.py").write_text(program)
    dest.sql("DROP DATABASE IF EXISTS shop SYNC")
    command = [sys.executable, "-W", "error::UserWarning:__main__", "page.py"]
    environment["AIRFLOW_HOME"] = str(tmp_path)
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    dest.sql("DROP DATABASE IF EXISTS shop SYNC")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{name_of(page)}: {link}")
    assert broken == []
