"""summary.json, and the messages with which a run starts and ends."""

import dataclasses
from pathlib import Path
from typing import Any

import torch

from reid.methods import health
from reid.methods.reliability import judge
from reid.model.files import weights_sha256
from reid.neighbours.backends import choose_backend
from reid.pages.verdict import verdicts
from reid.retrieval.metrics import describe
from reid.support.console import log
from reid.support.devices import device_name, graph_device, pick_precision
from reid.support.runs import flatten
from reid.telemetry.diagnosis import diagnose
from reid.telemetry.resources import peak_memory_bytes
from reid.telemetry.timeline import TRAINING
from reid.training.budget import Plan
from reid.training.dataset import RunData
from reid.training.recorder import Recorder
from reid.training.settings import Settings
from reid.training.trainer import Trainer


def announce_start(settings: Settings, device: torch.device, ranks: int) -> None:
    """Name the hardware, and warn if a step will take fewer passes than were asked for."""
    precision = _precision_name(pick_precision(settings.train.precision, device))
    search_device = graph_device(settings.refresh.device_beside(device))
    backend = choose_backend(settings.graph.backend, search_device)
    detail = device_name(device) if device.type == "cuda" else f"{settings.threads} thread(s)"
    processes = f", in {ranks} processes," if ranks > 1 else ""
    log.info(
        f"Training on {device} ({detail}){processes} in {precision}. "
        f"The search uses {backend.name} on {search_device}."
    )
    if settings.passes(ranks) < settings.train.accumulate:
        log.warning(
            f"train.accumulate={settings.train.accumulate} would split the "
            f"{settings.bn_group(ranks)} images that share BatchNorm statistics, and so "
            f"change the learning. A step takes {settings.passes(ranks)} pass(es) and "
            "recomputes activations instead. A lower model.bn_group allows more passes."
        )


def summarise(
    trainer: Trainer,
    recorder: Recorder,
    data: RunData,
    plan: Plan,
    scores_with_marks: dict[str, Any] | None,
) -> dict[str, Any]:
    """The contents of summary.json."""
    timeline, history = recorder.timeline, recorder.history
    schedule, device, lanes = trainer.schedule, trainer.device, timeline.seconds()
    training, stalled = history.training, lanes[TRAINING].get("stall", 0.0)
    timed_images = (trainer.step - history.compiling_steps) * trainer.settings.train.batch_size
    settings = flatten(dataclasses.asdict(trainer.settings))
    diagnosis = diagnose(
        lanes, schedule.mode, schedule.lag, schedule.every, settings, trainer.lags.cure
    )
    summary: dict[str, Any] = {
        "steps": trainer.step,
        "skipped_steps": history.skipped_steps,
        "weights_sha256": weights_sha256(trainer.objective.saved_encoder),
        "synthetic": trainer.settings.dataset.name == "demo",
        "device": device_name(device),
        "processes": trainer.world.size,
        "precision": _precision_name(trainer.learner.precision),
        "compiled": trainer.compiler.on,
        "images_per_second": timed_images / training if training else 0.0,
        "peak_memory_bytes": peak_memory_bytes(),
        "planned_memory_bytes": plan,
        "seconds": {
            "total": timeline.now(),
            "first_step": history.first_step,
            "training": training,
            "stalled": stalled,
            "compiling": history.compiling,
        },
        "stall_share": stalled / training if training else 0.0,
        "lanes": lanes,
        "diagnosis": diagnosis._asdict(),
        "generations": history.generations,
    }
    if history.initial:
        summary["initial"] = history.initial
    if history.final:
        summary["final"] = history.final
        summary["scored_on"] = data.splits.basis
    if history.generations:
        summary |= judge(history.generations[-1], learned=True)
    if device.type == "cuda":
        summary["peak_device_memory_bytes"] = torch.cuda.max_memory_reserved(device)
    if scores_with_marks:
        summary["final_with_marks"] = scores_with_marks
    if data.test:
        summary["scored_identities"] = len({record.identity for record in data.test.records})
    return summary


def announce_end(summary: dict[str, Any], out: Path) -> None:
    seconds = summary["seconds"]
    log.info("\n" + "\n".join(verdicts(summary)))
    log.info(
        f"Finished {summary['steps']:,} steps in {seconds['total']:,.0f} s: "
        f"{summary['images_per_second']:,.0f} images a second, stalled for "
        f"{seconds['stalled']:.1f} s ({summary['stall_share']:.1%} of the time from the first "
        "step to the last)."
    )
    caveat = " (synthetic data)" if summary["synthetic"] else ""
    for key in ("initial", "final"):
        if key in summary:
            log.info(f"{key.title():8}{describe(summary[key])}{caveat}")
    if summary["generations"]:
        log.info(f"Graph   {health.describe(summary['generations'][-1])}")
    log.info(summary["diagnosis"]["sentence"])
    log.info(f"The model and the report are in {out}")


def _precision_name(precision: torch.dtype) -> str:
    return str(precision).removeprefix("torch.")
