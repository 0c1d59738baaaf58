"""What a run says and logs as it goes: losses, generations and scores."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reid.methods import health
from reid.retrieval.metrics import describe
from reid.support.console import log
from reid.support.errors import UserError
from reid.telemetry.journal import Journal
from reid.telemetry.readback import Readback
from reid.telemetry.resources import GpuMonitor
from reid.telemetry.timeline import Timeline
from reid.training.trainer import Trainer

MAX_SKIPPED_IN_A_ROW = 30


class Diverged(UserError):
    """Training has no usable model to show."""


@dataclass
class History:
    """What a run has to show so far. A checkpoint carries it over a break."""

    generations: list[dict[str, Any]] = field(default_factory=list)
    skipped_steps: int = 0
    first_step: float = 0.0  # Seconds until the first step ...
    training: float = 0.0  # ... and from there to the latest, without ...
    compiling: float = 0.0  # ... the seconds of the steps that compiled.
    compiling_steps: int = 0
    initial: dict[str, Any] | None = None  # Scores.
    final: dict[str, Any] | None = None


class Recorder:
    def __init__(self, journal: Journal, timeline: Timeline, device: torch.device) -> None:
        self.journal, self.timeline, self.gpu = journal, timeline, GpuMonitor(device)
        self.history, self._origin = History(), 0.0
        self.loss: float | None = None
        self._losses: list[Tensor] = []  # Each step's loss, followed by its named terms.
        self._readback: Readback[tuple[int, float, float]] = Readback()
        self._skipped_in_a_row = 0
        self._compiled_before = (0, 0.0)  # Steps and seconds, up to a resume.

    def state(self) -> dict[str, Any]:
        """Its part of a checkpoint."""
        return {
            "history": asdict(self.history),
            "journal": self.journal.lengths(),
            "time": self.timeline.now(),
            "seconds": self.timeline.seconds(),
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self.journal.rewind(state["journal"])
        self.history = History(**state["history"])
        self.timeline.continue_from(state["time"], state["seconds"])

    def before_steps(self, step: int) -> None:
        if step == 0:
            self.history.first_step = self.timeline.now()
        self._origin = self.timeline.now() - self.history.training
        self._compiled_before = self.history.compiling_steps, self.history.compiling

    def after_step(self, trainer: Trainer, loss: Tensor, advance: Callable[..., None]) -> None:
        if trainer.refresher.installed > len(self.history.generations):
            self._generation(trainer)
        self._losses += [loss, *trainer.learner.terms.values()]
        last = trainer.step == trainer.schedule.steps
        if last or trainer.step % trainer.settings.log.every == 0:
            self.flush(trainer, wait=last)
        history, compiler = self.history, trainer.compiler
        history.training = self.timeline.now() - self._origin - compiler.seconds
        history.compiling_steps = self._compiled_before[0] + compiler.steps
        history.compiling = self._compiled_before[1] + compiler.seconds
        advance(1, "" if self.loss is None else f"loss {self.loss:.3f}")

    def flush(self, trainer: Trainer, wait: bool = False) -> None:
        """Log the losses and spans that have reached the host."""
        if self._losses:
            self._readback.put(
                (trainer.step, self.timeline.now(), trainer.lr()), torch.stack(self._losses)
            )
            self._losses = []
        names = ["loss", *(f"loss_{name}" for name in trainer.learner.terms)]
        for (step, seconds, lr), values in self._readback.take(wait):
            losses = np.reshape(values, (-1, len(names)))
            sound = losses[np.isfinite(losses[:, 0])]
            means = dict(zip(names, sound.mean(0).tolist(), strict=True)) if len(sound) else {}
            self.loss = means.get("loss")
            figures = {"loss": self.loss, **means, "lr": lr, **self.gpu.read()}
            self.journal.record("step", step, seconds, figures)
            self._count_skipped(len(losses) - len(sound), bool(len(sound)), step, trainer)
        self.journal.add_spans(self.timeline.drain())

    def scores(self, step: int, scores: dict[str, Any], final: bool) -> None:
        if final:
            self.history.final = scores
        elif step == 0:
            self.history.initial = scores
        self.journal.record("scores", step, self.timeline.now(), scores)
        log.info(f"Step {step:,}: {describe(scores)} ({scores['rule']}).")

    def refuse_divergence(self, trainer: Trainer, model_is_sound: bool) -> None:
        """At the end: a model that hardly learned, or gives no features, is no result."""
        self.flush(trainer, wait=True)
        skipped = self.history.skipped_steps
        if 2 * skipped > trainer.step or not model_is_sound:
            found = f"{skipped:,} of {trainer.step:,} steps were not finite"
            found = found if model_is_sound else "the model's features are zero or not finite"
            raise Diverged(
                f"Training diverged: {found}, so no model was saved. {_cure(trainer)} "
                "Then start again in another out=DIR."
            )

    def _generation(self, trainer: Trainer) -> None:
        report = dict(trainer.generation.report)
        number = report["generation"]
        report["requested_step"] = trainer.schedule.request_step(number)
        report["stall"] = trainer.refresher.stalls.get(number, 0.0) if number else 0.0
        self.history.generations.append(report)
        self.journal.record("generation", report["installed_step"], self.timeline.now(), report)
        log.info(
            f"Generation {number} at step {report['installed_step']:,}: built in "
            f"{report['seconds']:.1f} s, "
            f"lag {report['installed_step'] - report['requested_step']}, "
            f"stall {report['stall']:.2f} s; {health.describe(report)}"
        )
        for warning in report["warnings"]:
            log.warning(warning)

    def _count_skipped(self, skipped: int, any_sound: bool, step: int, trainer: Trainer) -> None:
        cure = _cure(trainer)
        if skipped and not self.history.skipped_steps:
            log.warning(f"Skipped a step near {step}: its loss or gradient was not finite. {cure}")
        self.history.skipped_steps += skipped
        self._skipped_in_a_row = 0 if any_sound else self._skipped_in_a_row + skipped
        if self._skipped_in_a_row >= MAX_SKIPPED_IN_A_ROW:
            raise Diverged(
                f"No loss was finite in the {self._skipped_in_a_row} steps before step {step}. "
                f"{cure}"
            )


def _cure(trainer: Trainer) -> str:
    whole = trainer.learner.precision == torch.float32
    return "Lower optim.lr" + ("." if whole else ", or set train.precision=fp32.")
