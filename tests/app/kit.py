"""An app in this process, driven through its addresses. Its trainings run in this process too."""

import contextlib
import csv
import io
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from PIL import Image

from reid import train
from reid.app.address import Address
from reid.app.application import Application
from reid.app.options import AppOptions
from reid.app.server import create_site
from reid.catalogue import events
from reid.support.devices import CPU
from reid.support.runs import SUMMARY
from tests.composing import compose

TRAINING = [
    *("model=tiny", "model.size=[32,16]", "train.precision=fp32", "train.batch_size=8"),
    *("train.epochs=1", "train.steps=2", "graph.marks=false", "model.stripes=null"),
    "refresh.lag=0",
]
ADDRESS = Address("t" * 24, 8000)


def figure(who, shot):
    """Four bands whose colours depend on `who`, under noise that depends on `shot`."""
    bands = np.random.default_rng(who).integers(20, 236, (4, 1, 3))
    pixels = bands.repeat(8, 0).repeat(16, 1)
    pixels = pixels + np.random.default_rng([who, shot]).normal(0, 6, pixels.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def photos(folder, individuals=range(8), shots=range(6)):
    folder.mkdir(parents=True, exist_ok=True)
    for who in individuals:
        for shot in shots:
            figure(who, shot).save(folder / f"{who}_{shot}.png")
    return folder


def write_rows(path, rows):
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


class Trainings:
    """Stands in for `start_process`. Each training has ended by the time that it returns."""

    def __init__(self):
        self.started = []
        self.are_cut_short = False  # Whether they stay as if killed just before their end.

    def __call__(self, arguments, run):
        self.started.append(arguments)
        train.main(compose("train", arguments))
        if self.are_cut_short:
            (run / SUMMARY).unlink()
            (run / "model.safetensors").unlink()
        return SimpleNamespace(pid=0, poll=lambda: 0)


class Site:
    def __init__(self, app):
        self.app, self.catalogue = app, app.catalogue
        self.client = create_site(app, ADDRESS).test_client()

    def request(self, path, **options):
        method = "POST" if {"json", "data"} & options.keys() else "GET"
        return self.client.open(path, base_url=ADDRESS.url.split("/t")[0], method=method, **options)

    def get(self, path):
        reply = self.request(f"/{ADDRESS.token}/{path}")
        assert reply.status_code == 200, reply.text
        return reply.json if reply.is_json else reply.data

    def post(self, path, body, status=200):
        body = str(body) if isinstance(body, Path) else body
        how = {"data": body} if isinstance(body, bytes) else {"json": body}
        reply = self.request(f"/{ADDRESS.token}/{path}", **how)
        assert reply.status_code == status, reply.text
        return reply.json

    def rest(self):
        """The status once the worker has nothing left to do."""
        for _ in range(6000):
            self.app.worker.call("", lambda: None)
            if not (status := self.get("status"))["busy"]:
                return status
            time.sleep(0.01)
        raise TimeoutError(status)

    def train(self):
        self.post("training", "go")
        return self.rest()

    def export(self, name):
        return list(csv.DictReader(io.StringIO(self.get(f"export/{name}").decode("utf-8-sig"))))

    def photo(self, stem):
        (found,) = [p for p in self.catalogue.photos("NOT missing") if Path(p.path).stem == stem]
        return found

    def places(self):
        numbers = self.catalogue.numbers()
        return {photo.id: numbers[photo.group_id] for photo in self.catalogue.photos()}

    def send(self, event, status=200):
        return self.post("api/events", events.to_plain(event), status)

    def naming(self, stem, name):
        """The edit that names a photo's group as it is shown now."""
        group = self.catalogue.group(self.photo(stem).group_id)
        shown = [photo.seen() for photo in self.catalogue.members(group.id)]
        return events.Edit(
            id=events.new_id(), group=group.id, name=name, photos=shown, groups=[group.seen()]
        )

    def move(self, stem, to=None):
        """Put a photo with another, or else make it a new individual."""
        shown, group, seen = [self.photo(stem).seen()], events.new_id(), []
        if to:
            shown.append(self.photo(to).seen())
            group = self.photo(to).group_id
            seen = [events.SeenGroup(group, self.catalogue.group(group).name)]
        return self.send(events.Edit(id=events.new_id(), group=group, photos=shown, groups=seen))

    def answer(self, a, b, word, before=None):
        a, b = self.photo(a).id, self.photo(b).id
        return self.send(events.Verdict(id=events.new_id(), a=a, b=b, answer=word, before=before))

    def name_of(self, stem):
        group = self.catalogue.group(self.photo(stem).group_id)
        return group and group.name


@contextlib.contextmanager
def started(out, photos=None, **given):
    options = {"format": None, "preset": None, "answers": [], "training": []}
    if photos:
        options |= {"preset": "people", "training": TRAINING}
    fixed = {"device": "cpu", "threads": 1, "port": 0, "browser": False}
    app = Application(AppOptions(out=out, photos=photos, **fixed, **options | given), CPU)
    with contextlib.closing(app):
        app.start()
        site = Site(app)
        site.rest()
        yield site
