"""The app, from an empty folder to a named catalogue, and what it survives and refuses."""

import contextlib
import csv
import http.client
import shutil
import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect
from reid.constraints.storage import Store

from reid.catalogue.opening import open_catalogue
from reid.support.errors import UserError
from reid.telemetry.logged import LoggedRun
from tests.helpers import MARKUP, TINY, command

SMALL = [word for word in TINY if not word.startswith(("device", "threads"))]
expect.set_options(timeout=90_000)


@contextlib.contextmanager
def running(*arguments):
    """Yields the app's address and its process, which is killed at the end with its training."""
    words = [
        sys.executable,
        "-m",
        "reid.app",
        *arguments,
        "browser=false",
        "threads=1",
        "device=cpu",
    ]
    with psutil.Popen(words, stdout=subprocess.PIPE, text=True) as app:
        try:
            yield app.stdout.readline().split()[1], app
        finally:
            for process in [*app.children(), app] if app.is_running() else []:
                process.kill()


def status_of(address, path, method="GET", body=None, **headers):
    with contextlib.closing(http.client.HTTPConnection(urlsplit(address).netloc)) as connection:
        connection.request(method, path, body, {"Content-Type": "application/json"} | headers)
        return connection.getresponse().status


def test_from_photos_to_a_named_catalogue(browser, market, tmp_path):
    out, page = tmp_path / "out", browser.new_page(viewport={"width": 360, "height": 700})
    page.set_default_timeout(90_000)
    page.on("pageerror", lambda error: pytest.fail(str(error)))
    photos = shutil.copytree(market / "bounding_box_train", tmp_path / "photos")
    training = f"training={[*SMALL, 'train.epochs=500', 'train.steps=40']}".replace(" ", "")

    def act(*clicks):
        for selector, at in clicks:
            page.locator(selector).nth(at).click()
        expect(page.locator("#notice")).to_contain_text("Saved")

    with running(f"photos={photos}", f"out={out}", training) as (address, app):
        page.goto(address), page.click("#presets >> text=people")
        page.click("text=answer some questions")
        act(("text=Different", 0))
        page.goto(address)
        while not any(
            g.get("known_apart") for g in LoggedRun.read(out / "runs/1").of("generation")
        ):
            assert app.children()
            page.wait_for_timeout(300)
        page.click("#pause")
        expect(page.locator("#state")).to_have_text("Training is paused")

        page.click("nav >> text=Catalogue")
        act(("[type=checkbox]", 0), ("[type=checkbox]", 1), ("#merge", 0))
        act((".tile", 0), ("#split", 0))
        name = page.locator("[placeholder=Name]").first
        name.fill(MARKUP), name.blur(), act()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

        root = urlsplit(address).path
        assert status_of(address, f"{root}photos/0/full") == 200
        assert (
            status_of(address, "/status")
            == status_of(address, f"{root}status", Host="example.org")
            == 403
        )
        assert (
            status_of(address, f"{root}training", "POST", '"go"', Origin="http://example.org")
            == 403
        )
        for outside in ("photos/9999", "photos/../app.json", "export/../catalogue.sqlite"):
            assert status_of(address, root + outside) == 404
        assert status_of(address, f"{root}answers", "POST", '["other.png", "b.png", "same"]') == 400
        assert "Another process" in command("app", f"out={out}").err

    with running(f"out={out}") as (address, app):  # The first was killed.
        page.goto(address)
        page.fill("#folder", str(market / "query")), page.click("#adding button")
        expect(page.locator("#notice")).to_contain_text("Added 24 new photos")
        page.set_input_files("#who", next(market.glob("query/*")))
        expect(page.locator("#candidates .pair").first).to_be_visible()
        for link in ("the offline catalogue", "Sightings"):
            with page.expect_download() as download:
                page.click(f"a:text-is('{link}')")
        with open(download.value.path(), encoding="utf-8-sig") as file:
            assert MARKUP in {row["name"] for row in csv.DictReader(file)}
        page.click("#train")
        expect(page.locator("#state")).to_contain_text("left")
        app.children()[0].kill()
        expect(page.locator("#train")).to_have_text("Resume")
    record = open_catalogue(out)
    assert len(record.photos) == 168 and len(record.answers()) == 1 and len(record.held()) >= 2


def test_a_change_that_cannot_be_stored_is_not_made(tmp_path, monkeypatch):
    from reid.app.desk import Desk

    def full(*arguments):
        raise UserError("The disk is full.")

    desk = Desk(tmp_path, None, None)
    monkeypatch.setattr(Store, "write", full)
    with pytest.raises(UserError):
        desk.change(lambda record: record.names.update({0: "Bo"}))
    assert not desk.catalogue.names
