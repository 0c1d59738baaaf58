"""How the catalogue and the app bear many photos and edits. It needs Chromium.

python tools/benchmark_catalogue.py                # Synthetic: 3,000 photos and 30,000.
python tools/benchmark_catalogue.py --app PHOTOS   # The app on real photos of animals.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright
from reid.constraints.edits import take_page

from reid import cluster
from reid.catalogue.opening import open_catalogue
from reid.cli.launch import compose
from reid.constraints.answers import Saved, Shown


def timed(work, *arguments) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def at_size(count: int, home: Path) -> dict[str, float]:
    rng, who = np.random.default_rng(0), np.arange(count) // 20
    home.mkdir()
    Image.fromarray(rng.integers(0, 255, (12, 12, 3), np.uint8)).resize((96, 96)).save(
        home / "a.jpg"
    )
    for at in range(count):
        (home / f"{at}.jpg").hardlink_to(home / "a.jpg")
    features = rng.normal(size=(count // 20, 64))[who] + 0.3 * rng.normal(size=(count, 64))
    paths = [f"{home}/{at}.jpg" for at in range(count)]
    np.savez(home / "f.npz", features=features, paths=paths, tracks=np.arange(count) // 5)
    config = compose("cluster", [f"features={home}/f.npz", "catalogue=true", f"out={home}/c"])
    found = {"making": timed(cluster.main, config)}
    record = open_catalogue(home / "c")
    rows = [
        Shown(p.path, p.content, at // 10 % 7, "", "edit")
        for at, p in enumerate(record.photos[::10])
    ]
    found["edits"] = timed(
        take_page, record, Saved(record.lineage, record.unused, "page", 1, rows), [], ""
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        found["first screen"] = timed(
            lambda: (
                page.goto(f"file://{home}/c/catalogue.html", wait_until="commit"),
                page.wait_for_selector(".tile img"),
            )
        )
        page.wait_for_load_state()
        found["search"] = timed(page.fill, "#search", "123")
    return found


def app_on(photos: str, out: str) -> None:
    def ask(path: str, body: object = None) -> str:
        data, kind = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
        return (
            urllib.request.urlopen(urllib.request.Request(address + path, data, kind))
            .read()
            .decode()
        )

    words = [sys.executable, "-m", "reid.app", f"photos={photos}", "preset=animals", f"out={out}"]
    began = time.perf_counter()
    with subprocess.Popen([*words, "browser=false"], stdout=subprocess.PIPE, text=True) as app:
        try:
            address = app.stdout.readline().split()[1]
            while "headline" not in json.loads(ask("status")):
                time.sleep(0.5)
            print(f"The first question came after {time.perf_counter() - began:.0f} s.")
            questions = json.loads(re.search(r"const state = (.*);", ask("review"))[1])["questions"]
            waits = []
            for row in (question["row"] for question in questions[:20]):
                waits.append(timed(ask, "answers", [*row[:2], "unsure", *row[3:]]))
                time.sleep(1)
            print(f"19 of 20 answers were confirmed within {1000 * sorted(waits)[-2]:.0f} ms.")
        finally:
            app.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--app", metavar="PHOTOS")
    parser.add_argument("--out", help="keep the app's folder here")
    parser.add_argument("--photos", type=int, default=30_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.app:
            return app_on(options.app, options.out or scratch)
        small, large = (
            at_size(n, Path(scratch, str(n))) for n in (options.photos // 10, options.photos)
        )
    for name, seconds in large.items():
        print(f"{name}: {seconds:.2f} s, or {seconds / small[name]:.1f} times that for a tenth")


if __name__ == "__main__":
    main()
