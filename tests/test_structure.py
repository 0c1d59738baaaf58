"""The shape of the code: imports that run one way, quick starts, and a complete wheel."""

import ast
import graphlib
import re
import subprocess
import sys
import tomllib

import pytest

from tests.helpers import ROOT

COMMANDS = [
    "app",
    "train",
    "evaluate",
    "cluster",
    "review",
    "embed",
    "search",
    "export",
    "profiler",
    "doctor",
    "report",
]
LAYERS = [
    ["support"],
    ["data", "model", "neighbours", "refresh", "telemetry"],
    ["evidence", "marks"],
    ["tracks"],
    ["constraints"],
    ["catalogue", "graph"],
    ["methods", "retrieval"],
    ["pages"],
    ["training", "web"],
    ["cli"],
    ["live"],
    ["api", "commands"],
    COMMANDS[1:],
    ["app", "__init__", "__main__"],
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imports():
    for path in (ROOT / "reid").rglob("*.py"):
        owner = path.relative_to(ROOT / "reid").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((owner, (prefix + alias.name).split(".")) for alias in node.names)


def test_imports_run_one_way():
    edges = {
        (owner, name[1]) for owner, name in imports() if name[0] == "reid" and name[1] != owner
    }
    assert ("training", "methods") in edges
    assert [(a, b) for a, b in edges if LEVEL[a] <= LEVEL[b]] == []


def test_no_modules_import_each_other_even_late():
    paths = {
        ".".join(p.relative_to(ROOT).with_suffix("").parts): p for p in ROOT.glob("reid/**/*.py")
    }
    needs = {}
    for module, path in paths.items():
        nodes = [
            n for n in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(n, ast.ImportFrom)
        ]
        named = {n.module for n in nodes} | {f"{n.module}.{a.name}" for n in nodes for a in n.names}
        needs[module] = named & set(paths)
    assert "reid.neighbours.faiss_gpu" in needs["reid.neighbours.backends"]
    graphlib.TopologicalSorter(needs).prepare()


def test_the_map_in_the_docs_is_the_tree():
    text = (ROOT / "docs" / "contributing.md").read_text("utf-8")
    rows = [re.findall(r"`(\w+)", row) for row in re.findall(r"^\| (`.*?) \|", text, re.MULTILINE)]
    in_tree = {
        path.stem
        for path in (ROOT / "reid").iterdir()
        if path.suffix == ".py" or (path / "__init__.py").exists()
    }
    assert [set(row) for row in reversed(rows)] == [set(layer) - {"__init__"} for layer in LAYERS]
    assert in_tree == set(LEVEL)


def test_only_the_cli_knows_hydra():
    assert {owner for owner, name in imports() if name[0] in ("hydra", "omegaconf")} == {"cli"}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_does_not_import_torch(name):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", f"reid.{name}", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert f"python -m reid.{name}" in done.stdout and "device: auto" in done.stdout
    assert " hydra\n" in done.stderr and " torch\n" not in done.stderr


def test_the_wheel_lists_every_folder():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    files = [
        path
        for top in ("reid", "conf")
        for path in (ROOT / top).rglob("*")
        if path.suffix in (".py", ".yaml", ".html", ".js", ".css", ".svg")
    ]
    folders = {".".join(path.parent.relative_to(ROOT).parts) for path in files}
    assert set(listed) == {name if name.startswith("reid") else f"reid.{name}" for name in folders}
