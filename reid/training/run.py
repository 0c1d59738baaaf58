"""A whole run: from files, through the loop, to a model, scores and a summary."""

import contextlib
import dataclasses
import gc
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from reid.data.images import sides_fingerprint
from reid.data.splits import read_splits
from reid.methods.base import Method
from reid.model.encoder import Encoder
from reid.model.files import MODEL_FILE, is_sound, place, restore_encoder, save_model
from reid.model.pretrained import create_encoder
from reid.pages.report import REPORT, write_report
from reid.refresh.streams import urgent_stream
from reid.support.console import about, log, progress
from reid.support.devices import pick_device, thread_count
from reid.support.files import read_json, write_json
from reid.support.runs import DIVERGENCE, SUMMARY, write_config
from reid.telemetry.journal import Journal
from reid.telemetry.timeline import Timeline
from reid.telemetry.trackers import KINDS
from reid.training import folder
from reid.training.answers import Answers
from reid.training.checkpoints import Checkpoints, load_newest
from reid.training.dataset import RunData
from reid.training.distributed import World, join_world, local_rank
from reid.training.evaluator import Evaluator
from reid.training.examples import save_examples, table_saver
from reid.training.out_of_memory import explain_out_of_memory
from reid.training.recorder import Diverged, Recorder
from reid.training.savings import fit_memory
from reid.training.settings import Settings
from reid.training.signals import StopSignals
from reid.training.summary import announce_end, announce_start, summarise
from reid.training.trainer import Trainer
from reid.training.whitening import drop_stale_whitening, whiten_model, whitened


def train(settings: Settings, method: Method, out: Path, resume: bool = False) -> dict[str, Any]:
    """Train in `out`, or go on with the run there. Returns the summary, on rank 0."""
    device = pick_device(settings.device, local_rank())
    with contextlib.ExitStack() as stack:
        stack.callback(_release_memory, device)
        stack.enter_context(explain_out_of_memory(settings))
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
    """A trainer with all that surrounds it: its data, logs, scores, checkpoints and signals."""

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
        self.timeline = timeline = Timeline()
        self.signals = StopSignals(patient=world.size > 1)
        self._saved_step: int | None = None
        announce_start(settings, device, world.size)
        with timeline.span("decode"), about("data"):
            splits = read_splits(settings.dataset)
        with timeline.span("setup"):
            self._resumed = world.from_first(lambda: load_newest(out)) if resume else None
            if self._resumed:
                encoder = restore_encoder(self._resumed["encoder"])
            else:
                encoder = create_encoder(settings.model, settings.seed)
            self._loaded_whitening = encoder.whitening  # The initial score still uses it.
            drop_stale_whitening(encoder, settings)
        with timeline.span("decode"), about("data"):
            self.data = data = RunData(settings, splits, encoder.size, world)
            data.check(out)
            self._sides = sides_fingerprint(data.images, *(s.images for s in data.labelled_sets))
            if self._resumed:
                then, now = {"data": self._resumed["data"]}, {"data": data.fingerprint}
                folder.refuse_changes(out, then, now)
                # The checkpoints of earlier releases say nothing of sides.
                sides = self._resumed.get("sides", self._sides)
                folder.refuse_changes(out, {"data.sides": sides}, {"data.sides": self._sides})
        with timeline.span("setup"):
            test_images = len(data.test.rows) if data.test else 0
            with_savings, self.plan = fit_memory(
                settings, encoder, data.images, world.size, device, test_images
            )
            self.trainer = self._create_trainer(with_savings, method, place(encoder, device))
            self.model = self.trainer.objective.saved_encoder
            stored = self._settings_to_store()
            self.journal = Journal(out if world.first else None)
            self.journal.track([name for name in KINDS if stored["log"][name]], stored)
            self.recorder = Recorder(self.journal, timeline, device)
            self.evaluator = Evaluator(self.trainer, data.test, self.recorder, self._poll)
            self.checkpoints = Checkpoints(out, settings.checkpoint.keep, device, timeline)
            if world.first:
                write_config(out, stored)
        if world.first and self.trainer.schedule.steps:
            with timeline.span("decode"):
                self.trainer.builder.marks = data.marks(out, resuming=bool(self._resumed))

    def _create_trainer(self, settings: Settings, method: Method, encoder: Encoder) -> Trainer:
        data, world = self.data, self.world
        # Only rank 0 builds graphs, so only it needs the answers.
        known = Answers(data.subjects, settings.answers, self.out) if world.first else None
        trainer = Trainer(
            settings,
            method,
            data.images,
            encoder,
            world,
            self.timeline,
            self._poll,
            known,
            data.labelled_sets,
        )
        trainer.lags.keep_in(self.out)
        trainer.builder.footage = data.footage
        trainer.builder.audit = data.audit
        if settings.log.table:
            trainer.builder.watch = table_saver(self.out, data)
        return trainer

    def _settings_to_store(self) -> dict[str, Any]:
        """They have the trainer's lag, but no savings, since a resume may have another card."""
        stored, refresh = dataclasses.asdict(self.settings), self.trainer.settings.refresh
        stored["refresh"] |= {"lag": refresh.lag, "measure_lag": refresh.measure_lag}
        return stored

    def to_the_end(self) -> dict[str, Any]:
        with (
            self.trainer.refresher,
            contextlib.closing(self.checkpoints),
            contextlib.closing(self.journal),
        ):
            self._start()
            with self.signals:
                self._loop()
                self._checkpoint()
                return self._finish() if self.world.first else {}

    def _start(self) -> None:
        # A run that diverged may go on in another precision.
        (self.out / DIVERGENCE).unlink(missing_ok=True)
        state, self._resumed = self._resumed, None  # So that its tensors can be freed.
        if state:
            log.info(f"Resuming {self.out} at step {state['step']:,}.")
            self.recorder.load_state(state)
            self.trainer.load_state(state)
            return
        self.journal.rewind({})
        self.journal.record("schedule", 0, 0, dataclasses.asdict(self.trainer.schedule))
        if self.settings.eval.initial:
            with whitened(self.model, self._loaded_whitening):
                self.evaluator.evaluate()

    def _loop(self) -> None:
        trainer, settings, total = self.trainer, self.settings, self.trainer.schedule.steps
        if trainer.step == 0:  # The wait for the first generation is no part of the training time.
            trainer.refresher.advance(0)
        self.recorder.before_steps(trainer.step)
        with progress("Training", total, "step", trainer.step) as advance:
            for loss in trainer.steps():
                with trainer.span("logging"):
                    self.recorder.after_step(trainer, loss, advance)
                self._heed_signals()
                if trainer.step < total and settings.due(settings.eval.every, trainer.step):
                    self.evaluator.evaluate()
                if trainer.step < total and self.checkpoints.due(settings, trainer.step):
                    self._checkpoint()

    def _poll(self) -> None:
        """Look for signals during a long wait, unless other ranks must stop at the same step."""
        if self.world.size == 1:
            self._heed_signals()

    def _heed_signals(self) -> None:
        """After a signal, save. Then stop, or let the program's own handler decide."""
        while number := self.world.largest(self.signals.number):
            self._checkpoint()
            if self.checkpoints.flush():
                log.info(f"Saved at step {self.trainer.step:,}. Go on with resume={self.out}")
            self.signals.pass_on(number)

    def _checkpoint(self) -> None:
        """Save each step only once, so that a signal at the very end saves no whitened model."""
        if self.world.first and self._saved_step != self.trainer.step:
            self._saved_step = self.trainer.step
            with self.trainer.span("checkpoint"):
                self.recorder.flush(self.trainer)
                state = self.trainer.state() | self.recorder.state()
                self.checkpoints.save(state | {"data": self.data.fingerprint, "sides": self._sides})

    def _finish(self) -> dict[str, Any]:
        """Save the model, score it, and write the summary and the report."""
        with self.timeline.span("checkpoint"):
            self.checkpoints.flush()
            self.recorder.refuse_divergence(self.trainer, is_sound(self.model))
        with self.timeline.span("setup"):
            whiten_model(self.trainer)
        with self.timeline.span("checkpoint"):
            save_model(self.model, self.out / MODEL_FILE)
        features = self.evaluator.evaluate(final=True)
        scores_with_marks = self.evaluator.score_with_marks(features)
        with self.timeline.span("logging"):
            save_examples(self.out, self.trainer, self.data.test, self.evaluator.queries)
            if self.device.type == "cuda":
                torch.cuda.synchronize(self.device)
        self.recorder.flush(self.trainer, wait=True)
        summary = summarise(self.trainer, self.recorder, self.data, self.plan, scores_with_marks)
        # An earlier report goes first. If the run is killed below, a resume then writes a new one.
        (self.out / REPORT).unlink(missing_ok=True)
        write_json(self.out / SUMMARY, summary)  # This marks the run as finished.
        write_report(self.out, self.out)
        announce_end(summary, self.out)
        return read_json(self.out / SUMMARY)


@contextlib.contextmanager
def _determinism(wanted: bool, device: torch.device) -> Iterator[None]:
    """Have torch choose repeatable kernels if that is wanted, and else cuDNN's fastest."""
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    was_benchmarking = torch.backends.cudnn.benchmark
    if wanted:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS needs this for it.
        torch.use_deterministic_algorithms(True)
    torch.backends.cudnn.benchmark = device.type == "cuda" and not wanted
    try:
        yield
    finally:
        if wanted:
            torch.use_deterministic_algorithms(was_deterministic)
        torch.backends.cudnn.benchmark = was_benchmarking


def _release_memory(device: torch.device) -> None:
    """Free what a run has left, since the jobs of a sweep share one process."""
    gc.collect()
    if device.type == "cuda" and torch.cuda.is_initialized():  # A refused run never starts CUDA.
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
