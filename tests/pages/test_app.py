"""The app as a process, in a browser: from a folder of photos to a named catalogue, with a kill."""

import contextlib
import subprocess
import sys

import psutil
import pytest
from playwright.sync_api import expect

from reid.telemetry.logged import LoggedRun
from tests.app import kit
from tests.helpers import MARKUP, command, read_csv

PATIENCE = 120_000  # Milliseconds. A process takes some seconds to import torch.


@contextlib.contextmanager
def running(*arguments):
    """Yields the app's address and its process, which is killed at the end with its training."""
    words = [sys.executable, "-m", "reid.app", "browser=false", "threads=1", "device=cpu"]
    with psutil.Popen([*words, *arguments], stdout=subprocess.PIPE, text=True) as app:
        try:
            yield app.stdout.readline().split()[1], app
        finally:
            for process in [*app.children(), app] if app.is_running() else []:
                process.kill()


def shows(page, selector, words):
    expect(page.locator(selector)).to_contain_text(words, timeout=PATIENCE)


def test_from_photos_to_a_named_catalogue(browser, tmp_path):
    out, page = tmp_path / "out", browser.new_page(viewport={"width": 360, "height": 700})
    page.set_default_timeout(PATIENCE)
    page.on("pageerror", lambda error: pytest.fail(str(error)))
    photos = kit.photos(tmp_path / "photos")
    training = [*kit.TRAINING, "train.epochs=5000", "train.steps=40"]

    with running(f"photos={photos}", f"out={out}", f"training={training}") as (address, app):
        page.goto(address)
        page.click("#presets >> text=people")
        page.click("#go-review")
        page.wait_for_selector("#pair img")
        page.click("#different")
        shows(page, "#notice", "Done")
        page.click("#to-start")
        shows(page, "#detail", "left")
        while not any(
            one.get("known_apart") for one in LoggedRun.read(out / "runs/1").of("generation")
        ):
            assert app.children()
            page.wait_for_timeout(200)
        assert "Another process" in command("app", f"out={out}").err
    expect(page.locator("#away")).to_be_visible(timeout=PATIENCE)

    with running(f"out={out}") as (second_address, app):
        assert second_address == address
        expect(page.locator("#away")).to_be_hidden(timeout=PATIENCE)
        page.reload()  # Or it may still show what the first process said.
        shows(page, "#state", "learning")
        app.children()[0].kill()
        shows(page, "#state", "stopped")
        shows(page, "#train", "Resume")

        form, field, button = (
            page.locator(f"#adding {part}").bounding_box()["width"]
            for part in ("", "input", "button")
        )
        assert field + button > form - 10
        page.fill("#adding input", str(kit.photos(tmp_path / "autumn", shots=[100])))
        page.click("#adding button")
        shows(page, "#go-check", "Check 8 new photos")
        rows = [{"a": photos / "0_0.png", "b": "", "answer": "", "name": MARKUP}]
        page.fill("#bringing input", str(kit.write_rows(tmp_path / "answers.csv", rows)))
        page.click("#bringing button")
        shows(page, "#notice", "1 new decision")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        with page.expect_download() as download:
            page.click("text=Sightings")
        assert MARKUP in {row["name"] for row in read_csv(download.value.path())}
        app.terminate()
        app.wait()
    assert len(read_csv(out / "clusters.csv")) == 56 and not (out / "runs/2").exists()
