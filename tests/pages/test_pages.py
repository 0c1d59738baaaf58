"""Every page, in a real browser with no network."""

import re

import pytest

from reid.data.demo import draw_figure
from tests.helpers import MARKUP, TINY, command, fit, read_csv, read_json, succeed
from tests.training.test_resume import stop_at


def test_the_report(visit, odd):
    page = visit(odd / MARKUP / "report.html")
    assert page.inner_text("h1") == f"Run {MARKUP}"
    assert all(MARKUP in image.get_attribute("title") for image in page.query_selector_all("img"))
    assert page.locator(".lane .learning").count() and page.locator(".lane .encode").count()
    assert page.locator("svg").count() == 4 and page.locator("img.right").count()
    chart = page.locator(".charts > div", has_text="Groups against the true identities")
    assert chart.locator(".legend span").all_inner_texts() == [
        "Pair precision",
        "Pair recall",
        "NMI",
    ]
    assert "%" not in "".join(page.locator(".bar").all_inner_texts())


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


def test_a_sweep_ends_with_its_report_though_jobs_fail(visit, tiny, tmp_path):
    swept = "seed=0,1", "optim.lr=0.002,-1", "hydra.sweep.subdir=deep/${hydra.job.num}"
    result = command("train", "-m", *tiny, "train.epochs=1", *swept, f"out={tmp_path}")
    assert result.status == 2 and "optim.lr=-1" in result.err
    page = visit(tmp_path / "report.html")
    table = page.locator("table").first
    good, failed = table.locator("tbody tr").all_inner_texts()
    assert "±" in good and "deep/1 (failed)" in failed and "0 of 2" in failed
    assert "deep/1, deep/3: failed optim.lr=-1.0 is out of range" in page.inner_text(".problem")
    for first in ("0.002", "-1"):
        table.locator("th:has-text('optim.lr')").click()
        assert page.inner_text("tbody td:nth-child(2)") == first
    assert set(page.locator(".legend span").all_inner_texts()) == {"optim.lr=0.002"}
    page.click("tbody a")
    assert page.inner_text("h1").startswith("Run ")

    scores = [read_json(tmp_path / f"deep/{job}/summary.json")["final"]["mAP"] for job in (0, 2)]
    row = read_csv(tmp_path / "sweep.csv")[0]
    assert float(row["mAP_mean"]) == pytest.approx(sum(scores) / 2) and row["nmi_std"]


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
