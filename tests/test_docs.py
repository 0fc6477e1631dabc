"""The manual's code runs, and its links lead somewhere."""

import inspect
import re
import sys
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType

import pytest

import qse_agents
import qse_gym

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\n)?```python\n(.*?)```", re.DOTALL)


def runnable(page):
    return [code for skip, code in BLOCK.findall(page.read_text("utf-8")) if not skip]


@pytest.mark.parametrize("page", [p for p in PAGES if runnable(p)], ids=lambda page: page.name)
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = ModuleType("docs_page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for code in runnable(page):
        # The README's policy learns for a minute; here it only has to start.
        exec(compile(code.replace("learn(1_000_000)", "learn(1)"), page.name, "exec"), vars(module))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_public_name_is_in_the_reference_with_a_docstring():
    names = re.findall(r"^::: (\S+)", (ROOT / "docs" / "api.md").read_text("utf-8"), re.MULTILINE)
    listed = [resolve_name(name) for name in names]
    for package in (qse_gym, qse_agents):
        exported = [getattr(package, name) for name in dir(package) if name[0] != "_"]
        ours = [x for x in exported if getattr(x, "__module__", "").startswith("qse_")]
        assert [x for x in ours if x not in listed] == []
    bare = []
    for name, whole in zip(names, listed, strict=True):
        home = name if inspect.ismodule(whole) else whole.__module__
        parts = [
            (f"{name}.{key}", part)
            for key, part in vars(whole).items()
            if key[0] != "_"
            and (isinstance(part, property) or getattr(part, "__module__", 0) == home)
        ]
        for label, part in [(name, whole), *parts]:
            if not (text := inspect.getdoc(part)) or text.startswith(
                f"{label.rpartition('.')[2]}("
            ):
                bare.append(label)  # A dataclass without one shows its signature.
    assert bare == []
