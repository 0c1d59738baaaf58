"""The shape of the code: imports that run one way, quick starts, and a complete wheel."""

import ast
import subprocess
import sys
import tomllib

import pytest

from tests.helpers import ROOT

COMMANDS = [
    "train",
    "evaluate",
    "cluster",
    "embed",
    "search",
    "export",
    "profiler",
    "doctor",
    "report",
]
LAYERS = [
    ["support"],
    ["data", "model", "graph", "refresh", "telemetry"],
    ["methods", "retrieval"],
    ["training"],
    ["profiling", "checkup", "discovery"],
    ["cli"],
    ["api"],
    [*COMMANDS, "__init__"],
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
        if path.suffix in (".py", ".yaml", ".html")
    ]
    folders = {".".join(path.parent.relative_to(ROOT).parts) for path in files}
    assert set(listed) == {name if name.startswith("reid") else f"reid.{name}" for name in folders}
