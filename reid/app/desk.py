"""The app's record, and the worker that keeps its groups and questions up to date."""

import copy
import dataclasses
import operator
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reid.app.training import Training
from reid.catalogue.opening import to_go_on_with
from reid.catalogue.questions import QuestionChooser
from reid.catalogue.record import Catalogue, Photo
from reid.cli import grouping
from reid.cli.launch import compose
from reid.cluster.enrolling import enrol, with_the_others
from reid.cluster.making import Making
from reid.cluster.placing import Placing
from reid.constraints.storage import RECORD, Store
from reid.data.listing import cache_folder
from reid.methods.reliability import judge
from reid.model.encoder import Encoder
from reid.pages.catalogue import likeness, tracked
from reid.pages.review import asked
from reid.retrieval.collection import Images
from reid.retrieval.embedding import embed_files, list_images
from reid.retrieval.graphs import graph_of
from reid.review.choosing import groups_to_ask_about
from reid.support.console import log
from reid.support.errors import UserError, require
from reid.support.runs import TABLE

QUESTIONS = 30
_FIELDS = operator.attrgetter(*Photo.__slots__)


@dataclasses.dataclass(frozen=True)
class View:
    """What the worker last found. It is replaced whole, so a request needs no lock to read it."""

    making: Making
    summary: dict[str, Any]
    alike: dict[str, Any]
    tracking: dict[str, Any]
    questions: list[dict[str, Any]]
    upright: bool | None


class Desk:
    """`catalogue` is never changed in place: each change makes a copy, stores it, and swaps it."""

    def __init__(self, out: Path, training: Training, device: torch.device) -> None:
        self.training, self.device, self.store = training, device, Store(out / RECORD)
        self.catalogue, self._lock = to_go_on_with(out, None), threading.Lock()
        if self.store.path.exists():
            self.store.read()
        self.store.write(self.catalogue)
        self._defaults = compose("cluster", ["answers=null"])
        self.view: View | None = None
        self.problem, self.busy, self.rounds = "", False, 0
        self._seen: object = None  # The table or the model that `_images` are from.
        self._images: Images | None = None
        self._working, self._closed = threading.RLock(), threading.Event()

    def change(self, edit: Callable[[Catalogue], object]) -> None:
        with self._lock:
            edit(changed := copied(self.catalogue))
            self.store.write(changed)
            self.catalogue = changed

    def work(self) -> None:
        """The worker's loop. After a failure it tries again, since the cause may pass."""
        while not self._closed.wait(5 if self.problem else 0.5):
            try:
                self._catch_up()
                self.problem = ""
            except Exception as error:
                if not isinstance(error, UserError | OSError) and not self.problem:
                    log.exception(f"The groups could not be brought up to date: {error!r}")
                self.problem = str(error)
            self.busy = False

    def close(self) -> None:
        self._closed.set()

    def options(self, table: Path | None = None) -> grouping.GroupingOptions:
        """Those with which `reid.cluster` would group the newest run, or else a feature `table`."""
        source = {"features": table} if table else {"run": self.training.run}
        return grouping.grouping_options(grouping.GroupingOptions, self._defaults | source)

    def encoder(self) -> Encoder:
        """The newest model, of this run or else of the one before."""
        run = self.training.run
        if run.name != "1" and not any(run.glob("checkpoints/*")):
            run = run.with_name(str(int(run.name) - 1))
        return grouping.newest_model(run, self.device)

    def add(self, folder: Path) -> int:
        """File the photos of another season, and say how many were new."""
        require(self.view, "The first groups are not there yet. Add photos once they are.")
        with self._working:
            data = embed_files(encoder := self.encoder(), list_images(folder), 64, 0.1)
            images = grouping.images_in(dataclasses.replace(data, model=self.catalogue.model))
            before = len(self.catalogue.photos)
            self._file(dataclasses.replace(images, encoder=encoder), regroup=False)
            return len(self.catalogue.photos) - before

    def _catch_up(self) -> None:
        table, finished = self.training.run / TABLE, self.training.finished
        if not table.exists() and not finished:
            return
        newest = self.training.run, finished or table.stat().st_mtime_ns
        if newest == self._seen and not self.catalogue.waiting():
            return
        with self._working:
            self.busy = True
            if self._images is None or newest != self._seen:
                options = self.options(None if finished else table)
                self._images = grouping.images_of(options, self.device, held_out=True)
            # A finished run's groups are made once, and not again at each start.
            regroup = newest != self._seen and not (
                finished and self.catalogue.model == self._images.data.model
            )
            self._file(self._images, regroup)
            self._seen = newest

    def _file(self, given: Images, regroup: bool) -> None:
        """Work on a copy, so that nobody waits. If a person has edited meanwhile, start again."""
        options = self.options()
        method, settings, graph = options.method, options.graph, None
        while True:
            start = self.catalogue
            photos, fresh = enrol(catalogue := copied(start), given)
            images, everyone = with_the_others(catalogue, given, photos)
            graph = graph or graph_of(images.data, settings, self.device, None, cache_folder())
            placing = Placing(catalogue, everyone, images.subjects, graph)
            making = Making(placing, images, len(photos))
            making.update(method, fresh, catalogue.waiting(), regroup)
            with self._lock:
                since = list(self.catalogue.log.items())[len(start.log) :]
                if all(kind == "waiting" for _, (kind, _) in since):
                    catalogue.log = self.catalogue.log | catalogue.log
                    self.store.write(catalogue)
                    self.catalogue = catalogue
                    break
        summary, graph = making.figures(), placing.graph_knowing([])
        summary |= judge(summary, learned=True) | {"warnings": placing.warnings}
        verdicts = images.subjects.knowing(catalogue.as_answers() + catalogue.waiting()).verdicts
        questions = QuestionChooser(graph, groups_to_ask_about(method, graph)).questions(
            QUESTIONS, verdicts
        )
        upright = None if graph.marks is None else settings.upright
        shown = asked(questions, images.subjects, upright)
        for question in shown:
            question["sides"] = [np.take(everyone, side).tolist() for side in question["sides"]]
        alike = likeness(catalogue, everyone, graph)
        self.view = View(making, summary, alike, tracked(images, everyone), shown, upright)
        self.rounds += regroup or not self.rounds


def copied(catalogue: Catalogue) -> Catalogue:
    parts = {name: copy.copy(part) for name, part in vars(catalogue).items()}
    parts["photos"] = [Photo(*_FIELDS(photo)) for photo in catalogue.photos]
    return Catalogue(**parts)
