"""The running app: one catalogue, its training, and the worker that keeps the two in step."""

import time
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch

from reid.app import moving, sources
from reid.app.asking import Assessment, assess
from reid.app.missing import Missing, missing_photos
from reid.app.options import AppOptions, other_photos, planned
from reid.app.plan import PlanFile
from reid.app.tables import Tables
from reid.app.training import Training
from reid.app.updating import Updater
from reid.app.uploads import Uploads
from reid.app.worker import Chore, Worker
from reid.catalogue import enrolment, merging, resaved
from reid.catalogue.database import FILE_NAME
from reid.catalogue.opening import open_in_place, take_copies, take_files
from reid.catalogue.questions import Question
from reid.catalogue.ranking import Ranker
from reid.catalogue.sheet import SHEET
from reid.cli.recipes import SUBJECTS
from reid.constraints.answers import content_text
from reid.data.records import Record, Source
from reid.retrieval.embedding import embed_files
from reid.support.console import counted
from reid.support.errors import UserError, one_of, require
from reid.support.runs import CONFIG
from reid.web.api import Upload
from reid.web.replaced import contents_of

# A roll call looks for every photo's file. These were chosen by hand.
LEAST_SECONDS_BETWEEN_ROLL_CALLS = 2
ROLL_CALL_REST = 20  # Among many photos, the next one waits for this many times as long as it took.
# Questions follow every edit, so their renewal rests for this many times as long as it took.
REST = 3


class Added(NamedTuple):
    new: int  # How many photos the catalogue lacked.
    dated: int  # How many of its own photos have a date only now.
    note: str  # How many were saved again, and how they were read, if that was a guess.


class Application:
    """It is the pages' `Host`. Edits go straight to the catalogue, and never pass through here."""

    def __init__(self, options: AppOptions, device: torch.device) -> None:
        self.out = out = options.out.absolute()
        require(not (out / CONFIG).exists(), f"{out} holds a training run. Choose another out=DIR.")
        self.plans = PlanFile(out)
        if not ((out / FILE_NAME).exists() or (out / SHEET).exists()):
            # A command that is refused leaves nothing behind.
            planned(self.plans.now, options, has_photos=False, has_cuda=False)
        self.catalogue = open_in_place(out)
        other = other_photos(self.plans.now, options)
        plan = planned(self.plans.now, options, self.has_photos, device.type == "cuda")
        self.plans.change(**vars(plan))

        hardware = [f"device={options.device}", f"threads={options.threads or 'null'}"]
        self.training = Training(out, self.plans, self.catalogue, hardware)
        self.updater = Updater(out, self.plans, self.catalogue, device)
        self.uploads = Uploads(out)
        self.assessment: Assessment | None = None
        self.missing: dict[int, Missing] = {}  # By photo, as of the last roll call.
        self.notes: list[str] = []  # What came of work that no page was waiting for.
        self.tables = Tables(out, self.catalogue, self.figures)

        self._moved_to = other if str(other) != plan.photos else None
        self._needs_restoring = True
        self._assessed: object = None
        self._next_roll_call = 0.0
        self.worker = Worker(self._chores())

    def _chores(self) -> list[Chore]:
        training, updater = self.training, self.updater
        return [
            Chore("Looking for the photos", lambda: bool(self._moved_to), self._follow_the_command),
            Chore("", self._is_roll_call_due, self._call_the_roll),
            Chore("Opening the catalogue", lambda: self._needs_restoring, self._restore),
            Chore("Grouping the photos", lambda: updater.has_new_result, updater.take_result),
            Chore("Bringing in the answers", self._are_answers_due, self._take_waiting_answers),
            Chore("", lambda: training.state == "starting", training.start_if_wanted),
            Chore("Choosing questions", self._are_questions_due, self._assess, REST),
        ]

    def start(self) -> None:
        self.training.go_on_as_before()
        self.worker.start()
        self.tables.start()

    def close(self) -> None:
        self.training.stop()
        self.worker.close()
        self.tables.close()
        self.uploads.close()
        self.catalogue.database.close()

    @property
    def has_photos(self) -> bool:
        return sources.has_photos(self.catalogue)

    def figures(self) -> dict[str, Any]:
        return self.assessment.figures if self.assessment else {}

    # The worker's chores.

    def _follow_the_command(self) -> None:
        path, self._moved_to = self._moved_to, None
        assert path is not None
        try:
            moving.find_again(self.catalogue, self.plans, path, is_first=True)
        except UserError as error:
            self.notes.append(str(error))

    def _is_roll_call_due(self) -> bool:
        return time.monotonic() >= self._next_roll_call

    def _call_the_roll(self) -> None:
        began, missing = time.monotonic(), missing_photos(self.catalogue)
        if self.missing.keys() - missing.keys():  # Those that are back may lack features.
            self._needs_restoring = True
        self.missing, now = missing, time.monotonic()
        rest = max(LEAST_SECONDS_BETWEEN_ROLL_CALLS, ROLL_CALL_REST * (now - began))
        self._next_roll_call = now + rest

    def _restore(self) -> None:
        self._needs_restoring = False  # First, since a request may bring more photos meanwhile.
        try:
            self.updater.restore()
        except Exception:
            self._needs_restoring = True
            raise

    def _are_answers_due(self) -> bool:
        return bool(self.plans.now.answers) and self.has_photos

    def _take_waiting_answers(self) -> None:
        first, *rest = self.plans.now.answers
        try:
            self.notes.append(self.bring_in(Path(first)))
        except UserError as error:
            self.notes.append(str(error))
        self.plans.change(answers=rest)

    def _what_questions_follow(self) -> tuple[object, int] | None:
        snapshot = self.updater.snapshot
        if snapshot is None or snapshot.analysis is None:
            return None
        return snapshot.number, self.catalogue.database.value("SELECT max(position) FROM events")

    def _are_questions_due(self) -> bool:
        return self._what_questions_follow() != self._assessed

    def _assess(self) -> None:
        """An edit that is made meanwhile is taken the next time, and this time's result stands."""
        followed, snapshot = self._what_questions_follow(), self.updater.snapshot
        assert snapshot is not None and snapshot.analysis is not None
        method = sources.method_for(self.plans.now)
        self.assessment = assess(snapshot.analysis, method, self.updater.has_table)
        self._assessed = followed

    # What the start page does.

    def choose_preset(self, preset: str) -> None:
        """Another preset than before begins a new training. All decisions stay."""
        one_of("preset", preset, *SUBJECTS)
        if preset != self.plans.now.preset:
            self.training.stop()
            self.plans.change(preset=preset)
            self.training.ask_to_start()

    def decide_on_names(self, are_decisions: bool) -> None:
        require(self.plans.now.asks_about_names, "That has been answered already.")
        self.plans.change(names=are_decisions)
        if are_decisions and self.has_photos:
            for season in self.plans.now.seasons:
                try:
                    self.add(Path(season))
                except (UserError, OSError) as error:
                    self.notes.append(f"The names in {season} are not taken. Add it again. {error}")

    def add(self, path: Path) -> Added:
        """File another season's photos."""
        require(self.has_photos, "The first groups are not there yet. Add photos once they are.")

        def read_and_add() -> Added:
            season, before = sources.later_season(self.plans.now, path), self._photo_count()
            undated, copies = self._undated(), resaved.count(self.catalogue)
            self.updater.add(season)
            plan = self.plans.now
            if plan.names is None and season.named and not sources.takes_names(plan):
                seasons = list(dict.fromkeys([*plan.seasons, str(path)]))
                self.plans.change(named=max(plan.named, season.named), seasons=seasons)
            self._next_roll_call = 0.0
            note = season.note
            if copies := resaved.count(self.catalogue) - copies:
                note = f"{resaved.account_of(copies)} {note}".strip()
            return Added(self._photo_count() - before, len(undated - self._undated()), note)

        return self.worker.call("Adding the photos", read_and_add)

    def _photo_count(self) -> int:
        return self.catalogue.database.value("SELECT count(*) FROM photos")

    def _undated(self) -> set[int]:
        return set(
            self.catalogue.database.column("SELECT id FROM photos WHERE ifnull(time, '') = ''")
        )

    def find_photos(self, path: Path) -> str:
        """Take the place where the photos are now, and say what came of it."""
        require(path.exists(), f"{path} does not exist. Name a folder, a list or a file of boxes.")
        if not self.has_photos:
            self.training.stop()
            self.plans.change(photos=str(path), named=0, names=None)
            self.training.ask_to_start()
            return f"Reading {path}."

        def find() -> int:
            count = moving.find_again(self.catalogue, self.plans, path)
            self._needs_restoring, self._next_roll_call = True, 0.0
            return count

        return f"Found {counted(self.worker.call('Looking for the photos', find), 'photo')} there."

    def bring_in(self, path: Path) -> str:
        """Take the decisions of a colleague's folder or of a saved file, and say what came."""
        require(path.exists(), f"{path} does not exist. Name a catalogue's folder, or answers.csv.")
        require(self.has_photos, "The first groups are not there yet. Do this once they are.")
        catalogue, count_events = self.catalogue, "SELECT count(*) FROM events"
        with catalogue.transaction():  # Other tabs' edits are not to be counted.
            events_before = catalogue.database.value(count_events)
            photos_before = self._photo_count()
            warnings = take_files(catalogue, take_copies(catalogue, [path]))
            events = catalogue.database.value(count_events) - events_before
            photos = self._photo_count() - photos_before
        words = f"Brought in {counted(events, 'new decision')} from {path.name}"
        words += f", and {counted(photos, 'photo')}." if photos else "."
        if photos:
            self._needs_restoring, self._next_roll_call = True, 0.0
        if conflicts := len(merging.conflicts(catalogue)):
            words += f" You have {counted(conflicts, 'conflict')} to settle."
        return " ".join([words, *warnings])

    # What the other pages need.

    def ranker(self) -> Ranker | None:
        snapshot = self.updater.snapshot
        return snapshot.ranker if snapshot else None

    def questions(self) -> list[Question]:
        return self.assessment.questions if self.assessment else []

    def unavailable(self, page: Literal["review", "check", "who"]) -> str:
        state = self.training.state
        if state in ("preset", "names"):
            cure = "Answer the question on the start page."
        elif state in ("starting", "training"):
            cure = "Training is under way."
        else:
            cure = "Start or resume the training on the start page."
        if not self.has_photos:
            if self.updater.has_new_result and not self.worker.problems:
                return "The photos are being grouped for the first time."
            return f"The first groups come once the model has looked at every photo. {cure}"
        if page == "review" and self.assessment is None:
            if self.worker.is_busy:
                return "The first questions are being chosen."
            return f"Questions need a model that has looked at the photos. {cure}"
        if page == "who" and not self.updater.can_embed:
            return f"This needs a saved model, which comes after the training's first round. {cure}"
        return ""

    def identify(self, data: bytes, name: str) -> Upload:
        token, path = self.uploads.save(data, name)
        snapshot = self.updater.snapshot
        if snapshot is None or snapshot.encoder is None:
            snapshot = self.worker.call("Reading the photos anew", self.updater.with_encoder)
        assert snapshot.encoder is not None
        embedded = embed_files(snapshot.encoder, [Record(Source(str(path)))])
        assert embedded.contents is not None
        image = enrolment.Image(str(path), content_text(embedded.contents[0]))
        resaved.recognise(self.catalogue, [image], keep_others=False)
        photo = enrolment.look_up(self.catalogue, [image]).get(image)
        return Upload(token, str(path), embedded.features[0], photo, ranker=snapshot.ranker)

    def keep(self, token: str) -> int:
        def add() -> int:
            (image,) = contents_of([Source(str(self.uploads.path_of(token)))])
            known = enrolment.look_up(self.catalogue, [image]).get(image)
            if known is not None:
                return known
            season = sources.later_season(self.plans.now, self.uploads.keep(token))
            return self.updater.add(season)[0]

        return self.worker.call("Adding the photo", add)
