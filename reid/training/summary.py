"""summary.json, and the first and closing words of a run."""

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
from reid.support.devices import device_name, graph_device, pick_device, pick_precision
from reid.support.runs import flatten
from reid.telemetry.diagnosis import diagnose
from reid.telemetry.resources import peak_memory_bytes
from reid.telemetry.timeline import TRAINING
from reid.training.recorder import Recorder
from reid.training.settings import Settings
from reid.training.trainer import Trainer


def hardware(settings: Settings, device: torch.device, ranks: int) -> str:
    """The first words of a run."""
    precision = pick_precision(settings.train.precision, device)
    elsewhere = settings.refresh.device
    place = pick_device(elsewhere, key="refresh.device") if elsewhere else device
    backend = choose_backend(settings.graph.backend, graph_device(place))
    detail = device_name(device) if device.type == "cuda" else f"{settings.threads} thread(s)"
    return (
        f"Training on {device} ({detail}){f', in {ranks} processes,' * (ranks > 1)} in "
        f"{str(precision).removeprefix('torch.')}. The search uses {backend.name} on "
        f"{graph_device(place)}."
    )


def summarise(
    trainer: Trainer, recorder: Recorder, plan: dict[str, int], basis: str = "test"
) -> dict[str, Any]:
    timeline, history = recorder.timeline, recorder.history
    schedule, device, lanes = trainer.schedule, trainer.device, timeline.seconds()
    training, stalled = history.training, lanes[TRAINING].get("stall", 0.0)
    seen = (trainer.step - history.compiling_steps) * trainer.settings.train.batch_size
    settings = flatten(dataclasses.asdict(trainer.settings))
    summary: dict[str, Any] = {
        "steps": trainer.step,
        "skipped_steps": history.skipped_steps,
        "weights_sha256": weights_sha256(trainer.objective.saved_encoder),
        "synthetic": trainer.settings.dataset.name == "demo",
        "device": device_name(device),
        "processes": trainer.world.size,
        "precision": str(trainer.learner.precision).removeprefix("torch."),
        "compiled": trainer.compiler.on,
        "images_per_second": seen / training if training else 0.0,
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
        "diagnosis": diagnose(
            lanes, schedule.mode, schedule.lag, schedule.every, settings, trainer.lags.cure
        )._asdict(),
        "generations": history.generations,
        **{key: scores for key in ("initial", "final") if (scores := getattr(history, key))},
    }
    if history.final:
        summary["scored_on"] = basis
    if history.generations:
        summary |= judge(history.generations[-1], learned=True)
    if device.type == "cuda":
        summary["peak_device_memory_bytes"] = torch.cuda.max_memory_reserved(device)
    return summary


def announce(summary: dict[str, Any], out: Path) -> None:
    seconds = summary["seconds"]
    log.info("\n" + "\n".join(verdicts(summary)))
    log.info(
        f"Finished {summary['steps']:,} steps in {seconds['total']:,.0f} s: "
        f"{summary['images_per_second']:,.0f} images a second, stalled for "
        f"{seconds['stalled']:.1f} s ({summary['stall_share']:.1%})."
    )
    for key in ("initial", "final"):
        if key in summary:
            log.info(
                f"{key.title():8}{describe(summary[key])}"
                + " (synthetic data)" * summary["synthetic"]
            )
    if summary["generations"]:
        log.info(f"Graph   {health.describe(summary['generations'][-1])}")
    log.info(summary["diagnosis"]["sentence"])
    log.info(f"The model and the report are in {out}")
