"""How the catalogue and the app bear many photos and edits.

python tools/benchmark_catalogue.py                # Edits through the app's routes, on real files.
python tools/benchmark_catalogue.py --page         # The offline page. It needs Chromium.
python tools/benchmark_catalogue.py --app PHOTOS   # The app on real photos of animals.

An edit's cost includes what the Catalogue page reads after it. Two catalogues that are compared
take turns, so that a busy machine slows both alike. Bytes written are known on Linux only.
"""

import argparse
import itertools
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from typing import Any, NamedTuple

import flask
import numpy as np
from PIL import Image

from reid import cluster
from reid.catalogue import admission, enrolment, log, opening, proposals
from reid.catalogue.answers import take_answers
from reid.catalogue.events import Edit, Event, Refused, Undo, Verdict, new_id, to_plain
from reid.catalogue.record import Catalogue, Photo
from reid.catalogue.sheet import SHEET, write_sheet
from reid.cli.launch import compose
from reid.constraints.answers import Answer, content_text
from reid.web.api import blueprint
from reid.web.listing import FIRST_PHOTOS

GROUP_SIZE, WIDTH = 20, 64  # Of the synthetic groups and features.
# In the order in which they take turns. An undo follows an edit, and a redo an undo.
KINDS = [
    "confirm",
    "move",
    "split",
    "name",
    "same",
    "different",
    "merge",
    "undo",
    "redo",
    "ungroup",
]


class Cost(NamedTuple):
    wall: float  # Seconds.
    cpu: float
    written: float  # Bytes to the disk ...
    sent: float  # ... and to and from the page.


def bytes_written() -> int:
    counters = Path("/proc/self/io")
    return int(counters.read_text().split()[3]) if counters.exists() else 0


@contextmanager
def timing(label: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(f"{label}: {time.perf_counter() - wall:.2f} s ({time.process_time() - cpu:.2f} s of CPU)")


def synthetic_features(count: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(count // GROUP_SIZE + 1, WIDTH))
    features = centres[np.arange(count) // GROUP_SIZE] + 0.3 * rng.normal(size=(count, WIDTH))
    return features / np.linalg.norm(features, axis=1, keepdims=True)


def image(number: int) -> enrolment.Image:
    return enrolment.Image(f"/photos/{number}.jpg", content_text(number + 1))


def synthetic_catalogue(folder: Path, count: int) -> Catalogue:
    """Every other photo came with a second folder, and waits for a check."""
    catalogue = opening.open_in_place(folder)
    with catalogue.transaction():
        enrolment.add(catalogue, [image(number) for number in range(0, count, 2)])
        ids = enrolment.add(catalogue, [image(number) for number in range(count)])
        rows = zip(ids, map(bytes, synthetic_features(count).astype("<f2")), strict=True)
        catalogue.database.run_many("INSERT INTO features VALUES (?, ?)", rows)
        labels = np.arange(count) // GROUP_SIZE
        proposals.take_labels(catalogue, ids, labels, np.ones(count, bool), regroup=False)
    return catalogue


class Person:
    """Makes edits of every kind in turn, at random places of one catalogue."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.costs: dict[str, list[Cost]] = defaultdict(list)  # By kind of edit.
        self._rng = random.Random(0)
        app = flask.Flask(__name__)
        app.register_blueprint(blueprint(SimpleNamespace(catalogue=catalogue)))
        self._client = app.test_client()

    def work_until(self, events: int) -> None:
        """Fill the log, quickly and unmeasured."""
        with self.catalogue.transaction():
            for kind in itertools.cycle(KINDS):
                if self.catalogue.database.value("SELECT max(position) FROM events") == events:
                    return
                try:
                    admission.submit(self.catalogue, self._event(kind))
                except Refused:
                    continue

    def measure(self, kind: str) -> None:
        """One edit of this kind. A refused one, such as a "same" on two names, does not count."""
        body = json.dumps(to_plain(self._event(kind)))
        start = Cost(time.perf_counter(), time.process_time(), bytes_written(), 0)
        reply = self._client.post("/api/events", data=body, content_type="application/json")
        reads = [self._client.get(address) for address in ("/api/state", "/api/groups")]
        sent = len(body) + sum(len(one.data) for one in (reply, *reads))
        end = Cost(time.perf_counter(), time.process_time(), bytes_written(), sent)
        assert reply.status_code in (200, 409) and all(one.status_code == 200 for one in reads)
        if reply.status_code == 200:
            self.costs[kind].append(Cost(*np.subtract(end, start)))

    def _shown(self) -> list[Photo]:
        """The photos that the page shows of some group. The unconfirmed come first."""
        while True:
            number = self._rng.randrange(self.catalogue.unused_number)
            for group in self.catalogue.groups("number = ? AND size > 2", number):
                return self.catalogue.members(group.id)[::-1][:FIRST_PHOTOS]

    def _event(self, kind: str) -> Event:
        if kind in ("undo", "redo"):
            offered = (log.to_redo if kind == "redo" else log.to_undo)(self.catalogue)
            return Undo(id=new_id(), event=offered.event.id if offered else "", redo=kind == "redo")
        own, others = self._shown(), self._shown()
        while others == own:
            others = self._shown()
        if kind in ("same", "different"):
            other = others[0] if kind == "same" else own[-1]
            before = log.answer_on(self.catalogue, own[0].id, other.id)
            return Verdict(id=new_id(), a=own[0].id, b=other.id, answer=kind, before=before)
        return self._edit(kind, own, others)

    def _edit(self, kind: str, own: list[Photo], others: list[Photo]) -> Edit:
        target, source = (self.catalogue.group(some[0].group_id).seen() for some in (own, others))
        shown = [photo.seen() for photo in own]
        edit = Edit(id=new_id(), group=target.group, photos=shown, groups=[target])
        leaving = others[len(others) // 2 :] if kind == "split" else others[-1:]
        moved = [photo.seen() for photo in leaving]
        apart = [[photo.id, others[0].id] for photo in leaving]
        match kind:
            case "move":
                return replace(edit, photos=shown[:1] + moved, apart=apart)
            case "split" | "ungroup":
                group = new_id() if kind == "split" else None
                return Edit(id=edit.id, group=group, photos=moved, apart=apart)
            case "name":
                return replace(edit, name=f"Cow {self._rng.getrandbits(32)}")
            case "merge":
                shown += [photo.seen() for photo in others]
                return replace(edit, photos=shown, absorbs=[source.group], groups=[target, source])
        return edit

    def medians(self, kinds: list[str]) -> Cost:
        costs = [cost for kind in kinds for cost in self.costs[kind]]
        return Cost(*map(median, zip(*costs, strict=True)))


def compare(title: str, base: Catalogue, other: Catalogue, rounds: int, most: float) -> None:
    people = Person(base), Person(other)
    for _, kind, person in itertools.product(range(rounds), KINDS, people):
        person.measure(kind)
    print(f"\n{title}. Medians; the ratios should be at most {most}.")
    print(
        f"{'':10}" + "".join(f"{name:>26}" for name in ("ms", "ms of CPU", "kB written", "kB sent"))
    )
    taken = [kind for kind in KINDS if all(person.costs[kind] for person in people)]
    for label, kinds in [*((kind, [kind]) for kind in taken), ("all", taken)]:
        cells = []
        first, second = (person.medians(kinds) for person in people)
        for a, b, scale in zip(first, second, (1e3, 1e3, 1e-3, 1e-3), strict=True):
            cells.append(f"{a * scale:.1f} → {b * scale:.1f} = {b / a:.2f} ×" if a else "unknown")
        print(f"{label:10}" + "".join(f"{cell:>26}" for cell in cells))


def edits(home: Path, photos: int, events: int, rounds: int) -> None:
    with timing(f"Enrolling {photos:,} photos and storing their groups"):
        large = synthetic_catalogue(home / "large", photos)
    for name in ("fresh", "aged", "named"):
        shutil.copytree(home / "large", home / name)
    small = synthetic_catalogue(home / "small", photos // 100)
    compare(f"Among {photos // 100:,} photos → among {photos:,}", small, large, rounds, most=3)

    fresh, aged, named = (opening.open_in_place(home / name) for name in ("fresh", "aged", "named"))
    Person(aged).work_until(events)
    compare(f"The first edits → those after {events:,}", fresh, aged, rounds, most=1.5)

    print()
    write_sheet(aged, home / "aged" / SHEET)
    with timing(f"Training reads the catalogue with {events:,} edits"):
        opening.answers_in([home / "aged" / "catalogue.sqlite"])
    with timing("The same with its sheet"):
        opening.answers_in([home / "aged"])
    with timing("Correcting the oldest answer, which folds all later events again"):
        oldest = log.entries(aged, "photo_a != photo_b AND lapsed = '' ORDER BY 1 LIMIT 1")[0].event
        log.append(aged, [replace(oldest, id=new_id(), answer="unsure")])
    listed = []
    for number in range(0, photos, 10):
        path, content = image(number)
        answer = Answer(path, path, "same", f"Cow {number // GROUP_SIZE}", content, content)
        listed.append((answer, content))
    for label in (f"Taking {len(listed):,} listed names", "Taking them again"):
        with timing(label):
            take_answers(named, listed, "the list")


def offline_page(home: Path, count: int) -> None:
    from playwright.sync_api import sync_playwright

    home.mkdir()
    pixels = np.random.default_rng(0).integers(0, 255, (12, 12, 3), np.uint8)
    Image.fromarray(pixels).resize((96, 96)).save(home / "a.jpg")
    paths = [f"{home}/{at}.jpg" for at in range(count)]
    for path in paths:
        Path(path).hardlink_to(home / "a.jpg")
    tracks = np.arange(count) // 5
    np.savez(home / "f.npz", features=synthetic_features(count), paths=paths, tracks=tracks)
    config = compose("cluster", [f"features={home}/f.npz", "catalogue=true", f"out={home}/c"])
    with timing(f"A catalogue of {count:,} photos"):
        cluster.main(config)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        with timing("  Its page's first screen"):
            page.goto(f"file://{home}/c/catalogue.html", wait_until="commit")
            page.wait_for_selector(".tile img")
        page.wait_for_load_state()
        with timing("  A search"):
            page.fill("#search", "1234.jpg")
            page.wait_for_function("document.querySelectorAll('.tile').length <= 3")


def app_on(photos: str, out: str) -> None:
    def ask(path: str, body: object = None) -> Any:
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(address + path, data, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request) as reply:
            return json.load(reply)

    words = [sys.executable, "-m", "reid.app", f"photos={photos}", "preset=animals", f"out={out}"]
    began = time.perf_counter()
    with subprocess.Popen([*words, "browser=false"], stdout=subprocess.PIPE, text=True) as app:
        try:
            address = next(word for line in app.stdout for word in line.split() if "://" in word)
            while not (questions := ask("api/review")["questions"]):
                time.sleep(0.5)
            print(f"The first question came after {time.perf_counter() - began:.0f} s.")
            waits = []
            for question in questions[:20]:
                a, b = (side[0] for side in question["sides"])
                began = time.perf_counter()
                ask("api/events", to_plain(Verdict(id=new_id(), a=a, b=b, answer="unsure")))
                waits.append(time.perf_counter() - began)
                time.sleep(1)
            within = 1000 * sorted(waits)[-2]
            print(
                f"{len(waits) - 1} of {len(waits)} answers were confirmed within {within:.0f} ms."
            )
        finally:
            app.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--page", action="store_true")
    parser.add_argument("--app", metavar="PHOTOS")
    parser.add_argument("--out", help="keep the app's folder here")
    parser.add_argument("--photos", type=int, help="100,000, or for the page 30,000")
    parser.add_argument("--events", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=15, help="measured edits of each kind")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.app:
            app_on(options.app, options.out or scratch)
        elif options.page:
            most = options.photos or 30_000
            for count in (most // 10, most):
                offline_page(Path(scratch, str(count)), count)
        else:
            edits(Path(scratch), options.photos or 100_000, options.events, options.rounds)


if __name__ == "__main__":
    main()
