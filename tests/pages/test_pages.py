"""Every page, in a real browser with no network."""

import re

import pytest

from reid.data.demo import draw_figure
from tests.helpers import MARKUP, TINY, command, fit, succeed
from tests.training.test_resume import stop_at


def test_the_report(visit, odd):
    page = visit(odd / MARKUP / "report.html")
    assert page.inner_text("h1") == f"Run {MARKUP}"
    assert all(MARKUP in image.get_attribute("title") for image in page.query_selector_all("img"))
    assert page.locator(".lane .learning").count() and page.locator(".lane .encode").count()
    assert page.locator("svg").count() == 3 and page.locator("img.right").count()


def test_matches_and_catalogue(visit, odd):
    run = f"run={odd / MARKUP}"
    succeed(
        "search",
        run,
        f"query={odd / 'images'}",
        f"gallery={odd / 'images'}",
        "top=2",
        f"out={odd / 'search'}",
    )
    assert MARKUP in visit(odd / "search" / "matches.html").inner_text("h3")
    succeed("cluster", run, f"out={odd / 'cluster'}")
    page = visit(odd / "cluster" / "catalogue.html")
    assert "photos" in page.inner_text("#totals") and MARKUP in page.get_attribute("img", "alt")


def test_a_sweep_sorts_and_shows_the_spread_over_seeds(visit, tiny, tmp_path):
    succeed(
        "train",
        "-m",
        *tiny,
        "train.epochs=1",
        "seed=0,1",
        "method.other_k1=9,11",
        "hydra.sweep.subdir=deep/${hydra.job.num}",
        f"out={tmp_path}",
    )
    succeed("report", f"run={tmp_path}")
    page = visit(tmp_path / "report.html")
    assert page.locator("tbody tr").count() == 2 and "±" in page.inner_text("tbody tr")
    for first in ("11", "9"):
        page.click("th:has-text('method.other_k1')")
        assert page.inner_text("tbody td:nth-child(2)") == first
    assert page.locator("mark:text('best')").count() == 1
    page.click("tbody a")
    assert page.inner_text("h1").startswith("Run ")
    page.go_back()
    assert page.locator("svg").first.locator("g").count() == 4


def test_reports_on_a_diverged_run_and_on_one_without_identities(
    visit, tiny, tmp_path, monkeypatch
):
    (tmp_path / "crops").mkdir()
    for number in range(8):
        draw_figure(number, 1, 0).save(tmp_path / "crops" / f"{number}.png")
    fit(["+dataset=folder", f"dataset.root={tmp_path / 'crops'}", *TINY], tmp_path / "bare")
    text = visit(tmp_path / "bare" / "report.html").inner_text("body")
    assert "Nothing was scored" in text and "`" not in text and " 1 images" not in text
    monkeypatch.setattr("reid.training.trainer.Trainer.criterion", lambda self, x, _: x.sum() / 0)
    (
        command("train", *tiny, f"out={tmp_path / 'lost'}"),
        succeed("report", f"run={tmp_path / 'lost'}"),
    )
    assert visit(tmp_path / "lost" / "report.html").inner_text("p").startswith("Diverged")


def assert_no_nan(folder, text=""):
    for path in folder.iterdir():
        if path.suffix in (".html", ".json", ".jsonl"):
            text += re.sub(
                r'"[^"]*[A-Za-z0-9+/=]{100,}"', "", path.read_text()
            )  # Not the pictures.
    assert not re.findall(r"(?i)\b(nan|inf|infinity)\b", text)


@pytest.mark.parametrize("zero", ["train.epochs=0", "train.steps=0"])
def test_a_run_of_zero_steps_shows_only_real_numbers(tiny, tmp_path, zero):
    result = succeed("train", *tiny, zero, f"out={tmp_path}")
    assert "Finished 0 steps" in result.out and (tmp_path / "report.html").exists()
    assert_no_nan(tmp_path, result.out + result.err)


def test_skipped_steps_show_only_real_numbers(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "reid.training.trainer.Trainer.criterion", lambda self, features, images: features.sum() / 0
    )
    result = command("train", *tiny, f"out={tmp_path}")
    assert "Skipped a step" in result.err and succeed("report", f"run={tmp_path}")
    assert_no_nan(tmp_path, result.out + result.err)


def test_a_report_on_a_crashed_run(tiny, tmp_path):
    stop_at(6, tiny, tmp_path)
    for log in tmp_path.glob("*.jsonl"):
        log.write_text(log.read_text() + '{"format_version": 1, "ki')
    succeed("report", f"run={tmp_path}")
    assert "stopped, at step 6 of 12" in (tmp_path / "report.html").read_text()
    assert_no_nan(tmp_path)
