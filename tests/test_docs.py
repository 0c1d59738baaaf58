"""Runs the commands and the code in the docs, in order, on small synthetic data."""

import re
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image

from reid.cli.launch import compose
from tests.helpers import ROOT, TINY, blocks, fit, market_rows, settings_of, succeed

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SMALL = [*TINY, "train.epochs=2", "train.steps=1"]


@pytest.fixture
def desk(market, run, tmp_path, monkeypatch):
    """A working folder with all that the docs mention."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name, folder in {
        "data": "",
        "crops": "query",
        "known": "bounding_box_test",
        "more": "query",
    }.items():
        shutil.copytree(market / folder, name)
    shutil.copytree(run, "runs/demo")
    for folder in ("cars", "clip", "mine/method"):
        (tmp_path / folder).mkdir(parents=True)
    rows = market_rows(market)[:48]
    for at, (path, identity, camera, _) in enumerate(rows, 1):
        shutil.copy(path, f"cars/car_{identity}_cam{camera}_{at}.png")
        Image.fromarray(np.tile(np.asarray(Image.open(path)), (1, 2, 1))).save(f"clip/{at}.png")
    (tmp_path / "survey.csv").write_text(
        "path,Individual\n" + "\n".join(f"{r[0]},{r[1]}" for r in rows)
    )
    (tmp_path / "tracks.txt").write_text(
        "\n".join(f"{at + 1},{at // 8},4,4,30,50,1" for at in range(48))
    )
    (tmp_path / "truth.txt").write_text(
        "\n".join(f"{at + 1},{at // 16},4,4,30,50,1" for at in range(48))
    )
    (tmp_path / "later/next").mkdir(parents=True)
    for at in range(1, 9):
        shutil.copy(f"clip/{at}.png", "later/next")
    (tmp_path / "later/next.txt").write_text("".join(f"{at},1,4,4,30,50,1\n" for at in range(1, 9)))
    (tmp_path / "clips.csv").write_text("clip,camera\nclip,gate\nnext,yard")
    first, second = sorted(tmp_path.glob("crops/*"))[:2]
    (tmp_path / "answers.csv").write_text(f"a,b,answer\n{first},{second},same")
    page = ROOT / "docs" / "extending.md"
    examples = zip(blocks(page, "python"), blocks(page, "yaml"), strict=True)
    for name, (code, settings) in zip(("pairs", "distilled", "halves"), examples, strict=True):
        (tmp_path / f"{name}.py").write_text(code)
        (tmp_path / f"mine/method/{name}.yaml").write_text(settings)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_run(page, desk):
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        words = shlex.split(line.removeprefix("tools/run "), comments=True)
        if words[:1] == ["torchrun"]:  # The distributed tests start it; here, its arguments.
            settings_of(*words[words.index("reid.train") + 1 :]).bn_group(4)
        elif words[:2] == ["python", "-m"]:
            name, arguments = words[2].removeprefix("reid."), words[3:]
            if name in ("train", "doctor", "profiler") and "resume=" not in line:
                shutil.rmtree("runs/demo") if "out=runs/demo" in line else None
                arguments += SMALL + ["profile.search=false"] * (name == "profiler")
            if name == "evaluate" and "+experiment=" in line:
                arguments += TINY
            if name == "app":  # It serves until it is stopped, and has a browser test of its own.
                assert compose(name, arguments)["photos"] == "crops"
            elif name != "export" or pytest.importorskip("onnxruntime"):
                succeed(name, *arguments)
        elif words[:1] == ["python"]:
            assert (ROOT / words[1]).is_file()
        else:
            assert words[:1] in ([], ["pytest"], ["pip"]), line


def test_the_python_examples_run(desk, monkeypatch):
    import reid.api

    real = reid.api.fit
    monkeypatch.setattr(
        reid.api, "fit", lambda *arguments, **options: real(*arguments, *SMALL, **options)
    )
    scopes = [{}, {}]
    for code, scope in zip(blocks(ROOT / "docs" / "using.md", "python"), scopes, strict=True):
        exec(code, scope)
    assert len(scopes[0]["labels"]) == 48 and scopes[1]["loss"].isfinite()


def test_a_method_object_trains_from_python(desk, tiny):
    from pairs import MutualNeighbours

    assert (
        fit(tiny, "runs/object", method=MutualNeighbours(k=2))["generations"][-1]["clusters"] > 30
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
            ]
