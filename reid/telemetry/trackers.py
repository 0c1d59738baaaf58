"""Experiment trackers: TensorBoard, MLflow, and Weights & Biases. Each is an optional extra."""

import os
import time
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

import yaml

from reid.support.console import log
from reid.support.errors import UserError, optional_module
from reid.support.files import read_json, write_json
from reid.support.runs import flatten

# The run's id in each tracker, so that a resumed run goes on under the same entry.
IDS = "trackers.json"


class Tracker(Protocol):
    """Each is made from the run's folder, its settings, and the ids, to which it adds its own."""

    def log(self, values: Mapping[str, float], step: int) -> None: ...

    def close(self, finished: bool) -> None: ...


class TensorBoard:
    def __init__(self, folder: Path, settings: Mapping[str, Any], ids: dict[str, str]) -> None:
        optional_module("tensorboard", "tensorboard", "log.tensorboard=true")
        from torch.utils.tensorboard import SummaryWriter

        self._writer = SummaryWriter(str(folder / "tensorboard"))
        self._writer.add_text("settings", f"```\n{yaml.safe_dump(dict(settings))}```")

    def log(self, values: Mapping[str, float], step: int) -> None:
        for name, value in values.items():
            self._writer.add_scalar(name, value, step)

    def close(self, finished: bool) -> None:
        self._writer.close()


class MLflow:
    """It logs to $MLFLOW_TRACKING_URI, or else to mlruns/ in the run's folder."""

    def __init__(self, folder: Path, settings: Mapping[str, Any], ids: dict[str, str]) -> None:
        os.environ.setdefault("MLFLOW_ALLOW_FILE_STORE", "true")
        self._mlflow = optional_module("mlflow", "mlflow", "log.mlflow=true")
        uri = os.environ.get("MLFLOW_TRACKING_URI") or (folder.absolute() / "mlruns").as_uri()
        self._client = self._mlflow.MlflowClient(uri)
        if "mlflow" not in ids:
            ids["mlflow"] = self._create_run(str(folder), settings)
        self._id = ids["mlflow"]

    def _create_run(self, run_name: str, settings: Mapping[str, Any]) -> str:
        client = self._client
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "reid")
        existing = client.get_experiment_by_name(name)
        experiment_id = existing.experiment_id if existing else client.create_experiment(name)
        run_id = client.create_run(experiment_id, run_name=run_name).info.run_id
        params = [self._mlflow.entities.Param(k, str(v)) for k, v in flatten(settings).items()]
        client.log_batch(run_id, params=params)
        return run_id

    def log(self, values: Mapping[str, float], step: int) -> None:
        now = int(1000 * time.time())
        metrics = [self._mlflow.entities.Metric(k, v, now, step) for k, v in values.items()]
        self._client.log_batch(self._id, metrics=metrics)

    def close(self, finished: bool) -> None:
        self._client.set_terminated(self._id, "FINISHED" if finished else "KILLED")


class WeightsAndBiases:
    """Its own variables, such as $WANDB_PROJECT and $WANDB_MODE, say where it logs."""

    def __init__(self, folder: Path, settings: Mapping[str, Any], ids: dict[str, str]) -> None:
        self._run = optional_module("wandb", "wandb", "log.wandb=true").init(
            project=os.environ.get("WANDB_PROJECT", "reid"),
            id=ids.setdefault("wandb", uuid.uuid4().hex),
            resume="allow",
            name=str(folder),
            dir=folder,
            config=dict(settings),
        )
        # Its own step counter cannot go back, as ours does on a resume, so ours is a metric.
        self._run.define_metric("*", step_metric="steps")

    def log(self, values: Mapping[str, float], step: int) -> None:
        self._run.log({**values, "steps": step})

    def close(self, finished: bool) -> None:
        self._run.finish(exit_code=0 if finished else 1)


KINDS: dict[str, Callable[..., Tracker]] = {
    "tensorboard": TensorBoard,
    "mlflow": MLflow,
    "wandb": WeightsAndBiases,
}


class Trackers:
    """All of a run's trackers.

    One that cannot start is an error. One that fails later is dropped, and training goes on.
    """

    def __init__(self, folder: Path, wanted: list[str], settings: Mapping[str, Any]) -> None:
        self._open: dict[str, Tracker] = {}
        ids = read_json(folder / IDS) if (folder / IDS).exists() else {}
        for name in wanted:
            try:
                self._open[name] = KINDS[name](folder, settings, ids)
            except Exception as error:
                self.close(finished=False)
                if isinstance(error, UserError):
                    raise
                raise UserError(
                    f"log.{name}=true, but it cannot start ({error}). Check its login and its "
                    f"address, or set log.{name}=false."
                ) from error
        if ids:
            write_json(folder / IDS, ids)

    def log(self, values: Mapping[str, float], step: int) -> None:
        self._for_each(lambda tracker: tracker.log(values, step))

    def close(self, finished: bool) -> None:
        self._for_each(lambda tracker: tracker.close(finished))
        self._open.clear()

    def _for_each(self, action: Callable[[Tracker], None]) -> None:
        for name, tracker in list(self._open.items()):
            try:
                action(tracker)
            except Exception as error:  # Each has errors of its own, for servers and for disks.
                log.warning(f"{name} failed, and gets no more ({error}). metrics.jsonl has it all.")
                del self._open[name]
