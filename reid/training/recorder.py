"""What a run says and logs as it goes: losses, generations and scores."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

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

# A run has diverged once it skips so many steps in a row. Chosen by hand.
MAX_SKIPPED_IN_A_ROW = 30


class Diverged(UserError):
    """Training has no usable model to show."""


@dataclass
class History:
    """What a run has to show so far. A checkpoint carries it over a break."""

    generations: list[dict[str, Any]] = field(default_factory=list)
    skipped_steps: int = 0
    first_step: float = 0.0  # The seconds before the first step.
    training: float = 0.0  # The seconds from there to the latest step, without `compiling`.
    compiling: float = 0.0  # The seconds of the steps that compiled.
    compiling_steps: int = 0
    initial: dict[str, Any] | None = None  # The scores before training.
    final: dict[str, Any] | None = None  # The scores after it.


class Moment(NamedTuple):
    """Where the run stood when some losses set out for the host."""

    step: int
    seconds: float
    lr: float


class Recorder:
    """Logs a run's progress without making it wait for the device, and notices if it diverges."""

    def __init__(self, journal: Journal, timeline: Timeline, device: torch.device) -> None:
        self.journal, self.timeline, self.gpu = journal, timeline, GpuMonitor(device)
        self.history = History()
        self.loss: float | None = None  # The latest mean loss that has reached the host.
        self._losses: list[Tensor] = []  # Each step's loss, followed by its named terms.
        self._readback: Readback[Moment] = Readback()
        self._skipped_in_a_row = 0
        self._training_began = 0.0  # As if the run had had no break.
        # What earlier processes of a resumed run spent on compiling.
        self._compiling_steps_before, self._compiling_seconds_before = 0, 0.0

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
        self._training_began = self.timeline.now() - self.history.training
        self._compiling_steps_before = self.history.compiling_steps
        self._compiling_seconds_before = self.history.compiling

    def after_step(self, trainer: Trainer, loss: Tensor, advance: Callable[..., None]) -> None:
        """`advance` moves the progress bar."""
        if trainer.refresher.installed > len(self.history.generations):
            self._record_generation(trainer)
        self._losses += [loss, *trainer.learner.terms.values()]
        last = trainer.step == trainer.schedule.steps
        if last or trainer.step % trainer.settings.log.every == 0:
            self.flush(trainer, wait=last)
        history, compiler = self.history, trainer.compiler
        history.training = self.timeline.now() - self._training_began - compiler.seconds
        history.compiling_steps = self._compiling_steps_before + compiler.steps
        history.compiling = self._compiling_seconds_before + compiler.seconds
        advance(1, "" if self.loss is None else f"loss {self.loss:.3f}")

    def flush(self, trainer: Trainer, wait: bool = False) -> None:
        """Send the new losses to the host, and log those losses and spans that have arrived."""
        if self._losses:
            moment = Moment(trainer.step, self.timeline.now(), trainer.lr())
            self._readback.put(moment, torch.stack(self._losses))
            self._losses = []
        for moment, values in self._readback.take(wait):
            self._record_losses(trainer, moment, values)
        self.journal.add_spans(self.timeline.drain())

    def _record_losses(self, trainer: Trainer, moment: Moment, values: list[float]) -> None:
        """Log one line, with the means over those of its steps that were not skipped."""
        names = ["loss", *(f"loss_{name}" for name in trainer.learner.terms)]
        losses = np.reshape(values, (-1, len(names)))  # (steps, names)
        sound = losses[np.isfinite(losses[:, 0])]
        means = dict(zip(names, sound.mean(0).tolist(), strict=True)) if len(sound) else {}
        self.loss = means.get("loss")
        figures = {"loss": self.loss, **means, "lr": moment.lr, **self.gpu.read()}
        self.journal.record("step", moment.step, moment.seconds, figures)
        self._count_skipped(len(losses) - len(sound), len(sound) > 0, moment.step, trainer)

    def scores(self, step: int, scores: dict[str, Any], final: bool) -> None:
        if final:
            self.history.final = scores
        elif step == 0:
            self.history.initial = scores
        self.journal.record("scores", step, self.timeline.now(), scores)
        log.info(f"Step {step:,}: {describe(scores)} ({scores['rule']}).")

    def refuse_divergence(self, trainer: Trainer, model_is_sound: bool) -> None:
        """At a run's end, raise if its model gives no features, or it skipped most of its steps."""
        self.flush(trainer, wait=True)
        skipped = self.history.skipped_steps
        if not model_is_sound:
            reason = "the model's features are zero or not finite"
        elif 2 * skipped > trainer.step:
            reason = f"{skipped:,} of {trainer.step:,} steps were not finite"
        else:
            return
        raise Diverged(
            f"Training diverged: {reason}, so no model was saved. {_cure(trainer)} "
            "Then start again in another out=DIR."
        )

    def _record_generation(self, trainer: Trainer) -> None:
        report = dict(trainer.generation.report)
        number = report["generation"]
        report["requested_step"] = trainer.schedule.request_step(number)
        # The wait for the first generation is no stall, since training has not begun.
        report["stall"] = trainer.refresher.stalls.get(number, 0.0) if number else 0.0
        self.history.generations.append(report)
        self.journal.record("generation", report["installed_step"], self.timeline.now(), report)
        log.info(
            f"Generation {number} at step {report['installed_step']:,}: built in "
            f"{report['seconds']:.1f} s, lag {trainer.schedule.lag_of(number)}, "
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
    if trainer.learner.precision == torch.float32:
        return "Lower optim.lr."
    return "Lower optim.lr, or set train.precision=fp32."
