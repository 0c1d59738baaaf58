"""A whole run: from files, through the loop, to a model, scores and a summary."""

import contextlib
import dataclasses
import gc
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from reid.data.images import account_for, labelled_images, training_images, unreadable_in
from reid.data.listing import cache_folder
from reid.data.records import codes
from reid.data.splits import read_splits
from reid.marks.cache import obstacle
from reid.methods.base import Method
from reid.model.files import MODEL_FILE, is_sound, place, restore_encoder, save_model
from reid.model.pretrained import create_encoder
from reid.neighbours.sparse import Sparse
from reid.pages.report import REPORT, write_report
from reid.refresh.streams import urgent_stream
from reid.retrieval.embedding import embed_stored
from reid.retrieval.features import Features
from reid.retrieval.marks import with_marks
from reid.retrieval.metrics import score
from reid.support.console import log, progress
from reid.support.devices import pick_device, thread_count
from reid.support.errors import require
from reid.support.files import read_json, write_json
from reid.support.formats import MARKS
from reid.support.runs import DIVERGENCE, SUMMARY, write_config
from reid.support.trees import load_tree, save_tree
from reid.telemetry.journal import Journal
from reid.telemetry.timeline import Timeline
from reid.telemetry.trackers import KINDS
from reid.training import budget, folder
from reid.training.answers import Answers, footage_of, subjects_of
from reid.training.checkpoints import Checkpoints, load_newest
from reid.training.distributed import World, join_world, local_rank
from reid.training.examples import QueryExamples, save_examples, table_keeper
from reid.training.recorder import Diverged, Recorder
from reid.training.settings import Settings
from reid.training.signals import StopSignals
from reid.training.summary import announce, hardware, summarise
from reid.training.trainer import Trainer
from reid.training.whitening import drop_stale_whitening, whiten_model, whitened


def train(settings: Settings, method: Method, out: Path, resume: bool = False) -> dict[str, Any]:
    """Train in `out`, or go on with the run there. Returns the summary, on rank 0."""
    device = pick_device(settings.device, local_rank())
    with contextlib.ExitStack() as stack:
        stack.callback(_release_memory, device)
        stack.enter_context(budget.explain_out_of_memory(settings))
        stack.enter_context(_determinism(settings.deterministic, device))
        threads = stack.enter_context(thread_count(settings.threads))
        world = stack.enter_context(join_world(device))
        if world.first:
            stack.enter_context(folder.claim(out, resume))
        if world.from_first(lambda: resume and (out / SUMMARY).exists()):
            log.info(f"{out} is finished already.")
            if world.first and not (out / REPORT).exists():
                write_report(out, out)
            return read_json(out / SUMMARY) if world.first else {}
        # Results depend on the thread counts in their last bits, so a resume must know them.
        settings = dataclasses.replace(settings, threads=threads)
        stack.enter_context(urgent_stream(device))
        try:
            return Run(settings, method, out, resume, device, world).to_the_end()
        except Diverged as error:
            if world.first:
                write_json(out / DIVERGENCE, {"message": str(error)})
            raise


class Run:
    """The only holder of identities. The trainer gets constraints, and only if the user asks."""

    def __init__(
        self,
        settings: Settings,
        method: Method,
        out: Path,
        resume: bool,
        device: torch.device,
        world: World,
    ) -> None:
        self.settings, self.out, self.world, self.device = settings, out, world, device
        self.timeline, self.signals = Timeline(), StopSignals(patient=world.size > 1)
        # Several ranks must stop at the same step, so they look for signals only between steps.
        self.poll = self._heed_signals if world.size == 1 else lambda: None
        self._saved_step: int | None = None
        self._scored: Features | None = None
        log.info(hardware(settings, device, world.size))
        if settings.passes(world.size) < settings.train.accumulate:
            log.warning(
                f"train.accumulate={settings.train.accumulate} would split the "
                f"{settings.bn_group(world.size)} images that share BatchNorm statistics, and so "
                f"change the learning. A step takes {settings.passes(world.size)} pass(es) and "
                "recomputes activations instead. A lower model.bn_group allows more passes."
            )
        with self.timeline.span("decode"):
            splits = read_splits(settings.dataset)
        with self.timeline.span("setup"):
            self.saved = world.from_first(lambda: load_newest(out)) if resume else None
            if self.saved:
                encoder = restore_encoder(self.saved["encoder"])
            else:
                encoder = create_encoder(settings.model, settings.seed)
            self._first_whitening = encoder.whitening
            drop_stale_whitening(encoder, settings)
        with self.timeline.span("decode"):
            self.images = training_images(splits, encoder.size, settings.dataset)
            self.test = (
                labelled_images(splits, encoder.size, settings.dataset) if world.first else None
            )
            self.basis, subjects = splits.basis, subjects_of(self.images, splits, settings)
            footage = footage_of(self.images, splits, subjects, settings)
            self.data = self.images.fingerprint()
            if settings.train.labels:
                names = codes(subjects.names).tobytes()
                self.data["names"] = hashlib.sha256(names).hexdigest()[:12]
            self._check_images()
        with self.timeline.span("setup"):
            tested = len(self.test.rows) if self.test else 0
            frugal, self.plan = budget.fit_memory(
                settings, encoder, self.images, world.size, device, tested
            )
            self.trainer = Trainer(
                frugal,
                method,
                self.images,
                place(encoder, device),
                world,
                self.timeline,
                self.poll,
                Answers(subjects, settings.answers, out) if world.first else lambda _: None,
            )
            self.trainer.lags.keep_in(out)
            self.trainer.builder.footage = footage
            if settings.log.table:
                self.trainer.builder.watch = table_keeper(
                    out, self.images, splits, settings.dataset
                )
            self.model = self.trainer.objective.saved_encoder
            self.journal = Journal(out if world.first else None)
            # The lag is stored, but not the savings: a resume may have another card.
            stored, found = dataclasses.asdict(settings), self.trainer.settings.refresh
            stored["refresh"] |= {"lag": found.lag, "measure_lag": found.measure_lag}
            self.journal.track([name for name in KINDS if stored["log"][name]], stored)
            self.recorder = Recorder(self.journal, self.timeline, device)
            self.checkpoints = Checkpoints(out, settings.checkpoint.keep, device, self.timeline)
            if world.first:
                write_config(out, stored)
        if world.first and self.trainer.schedule.steps:
            with self.timeline.span("decode"):
                self.trainer.builder.marks = self._marks()

    def _marks(self) -> Sparse | None:
        """The run keeps a copy, so that a resume has the very same ones."""
        path, images = self.out / "marks.safetensors", self.images
        if self.saved:
            return Sparse(**load_tree(path, MARKS)) if path.exists() else None
        assert images.store.contents is not None
        contents, cache = images.store.contents[images.rows], cache_folder(self.settings.dataset)
        if found := self.settings.graph.marks_of(images.sources, contents, cache):
            save_tree(path, found, MARKS)
        return found

    def to_the_end(self) -> dict[str, Any]:
        trainer = self.trainer
        with (
            trainer.refresher,
            contextlib.closing(self.checkpoints),
            contextlib.closing(self.journal),
        ):
            self._start()
            with self.signals:
                self._loop()
                self._checkpoint()
                return self._finish() if self.world.first else {}

    def _check_images(self) -> None:
        stores = [self.images.store] + ([self.test.store] if self.test else [])
        limit, listed = self.settings.dataset.max_unreadable, self.out if self.world.first else None
        account_for(unreadable_in(*stores), sum(len(s.sources) for s in stores), limit, listed)
        require(
            len(self.images) >= 2 * self.world.size,
            f"{self.settings.dataset.root} has {len(self.images)} readable training image(s). "
            "Training needs at least two for each process.",
        )
        if self.saved:
            folder.refuse_changes(self.out, {"data": self.saved["data"]}, {"data": self.data})

    def _start(self) -> None:
        (self.out / DIVERGENCE).unlink(missing_ok=True)  # Another precision may cure it.
        saved, self.saved = self.saved, None
        if saved:
            log.info(f"Resuming {self.out} at step {saved['step']:,}.")
            self.recorder.load_state(saved)
            self.trainer.load_state(saved)
            return
        self.journal.rewind({})
        self.journal.record("schedule", 0, 0, dataclasses.asdict(self.trainer.schedule))
        if self.settings.eval.initial:
            with whitened(self.model, self._first_whitening):
                self._evaluate()

    def _loop(self) -> None:
        trainer, settings, total = self.trainer, self.settings, self.trainer.schedule.steps
        if trainer.step == 0:
            trainer.refresher.advance(0)
        self.recorder.before_steps(trainer.step)
        with progress("Training", total, "step", trainer.step) as advance:
            for loss in trainer.steps():
                with trainer.span("logging"):
                    self.recorder.after_step(trainer, loss, advance)
                self._heed_signals()
                if trainer.step < total and settings.due(settings.eval.every, trainer.step):
                    self._evaluate()
                if trainer.step < total and self.checkpoints.due(settings, trainer.step):
                    self._checkpoint()

    def _heed_signals(self) -> None:
        """Save, then stop or let the program's own handler decide."""
        while number := self.world.largest(self.signals.number):
            self._checkpoint()
            if self.checkpoints.flush():
                log.info(f"Saved at step {self.trainer.step:,}. Go on with resume={self.out}")
            self.signals.pass_on(number)

    def _evaluate(self, final: QueryExamples | None = None) -> None:
        """`final` watches the last evaluation, for the report's pictures."""
        if not self.test:
            return
        if self.settings.deterministic:  # Embedding turns TF32 off, for the worker too.
            self.trainer.refresher.settle()
        with self.trainer.span("evaluation"):
            features = embed_stored(self.model, self.test, self.settings.eval.batch_size, self.poll)
            scores = score(features, self.device, watch=final)
            self._scored = features if final and self.trainer.builder.marks else None
            self.recorder.scores(self.trainer.step, scores, final is not None)

    def _score_with_marks(self) -> dict[str, Any] | None:
        """For a run whose graph took marks, since a search with them does better still."""
        data, generations = self._scored, self.recorder.history.generations
        if data is None or obstacle(len(data)) or "marks_agreement" not in generations[-1]:
            return None
        with self.trainer.span("evaluation"):
            cache, upright = cache_folder(self.settings.dataset), self.settings.graph.upright
            return score(with_marks([data], cache, upright)[0], self.device)

    def _checkpoint(self) -> None:
        """Once for each step, so that the last holds the model as it was before whitening."""
        if self.world.first and self._saved_step != self.trainer.step:
            self._saved_step = self.trainer.step
            with self.trainer.span("checkpoint"):
                self.recorder.flush(self.trainer)
                data = {"data": self.data}
                self.checkpoints.save(self.trainer.state() | self.recorder.state() | data)

    def _finish(self) -> dict[str, Any]:
        with self.timeline.span("checkpoint"):
            self.checkpoints.flush()
            self.recorder.refuse_divergence(self.trainer, is_sound(self.model))
        with self.timeline.span("setup"):
            whiten_model(self.trainer)
        with self.timeline.span("checkpoint"):
            save_model(self.model, self.out / MODEL_FILE)
        queries = QueryExamples()
        self._evaluate(queries)
        marked = self._score_with_marks()
        with self.timeline.span("logging"):
            save_examples(self.out, self.trainer, self.test, queries)
            if self.device.type == "cuda":
                torch.cuda.synchronize(self.device)
        self.recorder.flush(self.trainer, wait=True)
        summary = summarise(self.trainer, self.recorder, self.plan, self.basis)
        summary |= {"final_with_marks": marked} if marked else {}
        if self.test:
            summary["scored_identities"] = len({record.identity for record in self.test.records})
        # Without a report, a resume sees what a kill left undone.
        (self.out / REPORT).unlink(missing_ok=True)
        write_json(self.out / SUMMARY, summary)  # It marks the run as finished.
        write_report(self.out, self.out)
        announce(summary, self.out)
        return read_json(self.out / SUMMARY)


@contextlib.contextmanager
def _determinism(wanted: bool, device: torch.device) -> Iterator[None]:
    before = torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.benchmark
    if wanted:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    torch.backends.cudnn.benchmark = device.type == "cuda" and not wanted
    try:
        yield
    finally:
        if wanted:
            torch.use_deterministic_algorithms(before[0])
        torch.backends.cudnn.benchmark = before[1]


def _release_memory(device: torch.device) -> None:
    """The jobs of a sweep share one process."""
    gc.collect()
    if device.type == "cuda" and torch.cuda.is_initialized():  # A refused run never starts CUDA.
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
