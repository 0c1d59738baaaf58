"""The version of each stored format, and the migrations that bring older files up to it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reid.support.errors import require

Tree = dict[str, Any]


@dataclass(frozen=True)
class Format:
    """Migration n turns the contents of version n into those of version n + 1, in place."""

    migrations: tuple[Callable[[Any], None], ...] = ()

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def check(self, path: Path, version: object) -> int:
        require(
            str(version) in map(str, range(1, self.version + 1)),
            f"{path} has format version {version}, and this release reads up to version "
            f"{self.version}. Upgrade reid to open it.",
        )
        return int(str(version))

    def upgrade(self, path: Path, version: object, contents: Any) -> Any:
        for migrate in self.migrations[self.check(path, version) - 1 :]:
            migrate(contents)
        return contents


def _model_settings_2(model: Tree) -> None:
    """Each setting that version 1 lacked gets the value that behaves as version 1 did."""
    if str(model.get("backbone")).startswith(("vit_", "deit")):  # They ignored `pooling`.
        model["pooling"] = "token"
    model |= {"stripes": None, "frozen": 0} | model
    model |= {"freeze_statistics": False, "drop_path": 0.0, "ceil_pool": False}
    model |= {"whiten": None, "whiten_until": None}
    model |= {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def _config_2(config: Tree) -> None:
    model, train, refresh, method = (config[key] for key in ("model", "train", "refresh", "method"))
    _model_settings_2(model)
    train |= {"cuda_graphs": False, "teacher": None, "labels": False}
    config["optim"] |= {"layer_decay": 1.0, "decay_norms": True}
    config["graph"].setdefault("scenes", 0)
    config["graph"]["whiten"] = None
    config["dataset"] |= {"scoped": False, "min_visibility": 0.0}
    config["dataset"] |= {"tracks_apart": False, "track_holdout": 0.0}
    if str(method.get("_target_")).endswith((".CameraProxy", ".ClusterContrast")):
        method.setdefault("pairs", False)
        method["adapt"] = False
    if refresh["lag"] is None and refresh["mode"] == "async":
        refresh["lag"] = (refresh["every"] or train["steps"]) // 2
    if model["bn_group"] is None and train["accumulate"] > 1:  # Groups followed the passes.
        images = train["batch_size"] // train["accumulate"] // int(os.environ.get("WORLD_SIZE", 1))
        model["bn_group"] = max((n for n in range(16, 65) if images % n == 0), default=images)


def _config_3(config: Tree) -> None:
    config["graph"]["aids_until"] = None


def _config_4(config: Tree) -> None:
    config["refresh"]["measure_lag"] = False
    kind = str(config["method"].get("_target_")).removeprefix("reid.methods.").partition(".")[0]
    if kind in ("gsmlp", "mmcl", "ssml", "knn", "threshold"):
        config["method"].setdefault("temperature", None)
    if kind == "gsmlp":
        config["method"].setdefault("own_camera", None)


def _config_5(config: Tree) -> None:
    config["graph"] |= {"marks": False, "marks_from": 0, "upright": True}
    config["dataset"]["mend"] = False
    if str(config["method"].get("_target_")).endswith(".CameraProxy"):
        config["method"]["gaps"] = False


def _config_6(config: Tree) -> None:
    config["train"]["save_memory"] = True
    config["dataset"].setdefault("unknown", [])
    config["dataset"]["train_alone"] = True


def _model_2(state: Tree) -> None:
    _model_settings_2(state["config"])


def _checkpoint_2(state: Tree) -> None:
    """Version 1 numbered the optimiser's moments: the backbone's that learned, then the rest."""
    _model_2(state["encoder"])
    frozen = state["encoder"]["config"]["frozen"]
    names = [name for name in state["encoder"]["weights"] if name.startswith("backbone.")]
    if frozen:
        last = max(at for at, n in enumerate(names) if n.startswith(f"backbone.layer{frozen}."))
        names = names[last + 1 :]
    names = [n for n in names if not n.endswith(("running_mean", "running_var", "batches_tracked"))]
    names += [name for name in ("power", "neck.weight") if name in state["encoder"]["weights"]]
    learner = state["learner"]
    learner["optimiser"] = {f"encoder.{names[int(n)]}": v for n, v in learner["optimiser"].items()}
    learner["objective"] = {}


CONFIG = Format((_config_2, _config_3, _config_4, _config_5, _config_6))  # config.yaml
MODEL = Format((_model_2,))  # model.safetensors
CHECKPOINT = Format((_checkpoint_2,))
FEATURES = Format()  # Feature files, and so search indexes.
STORE = Format((lambda _: None,) * 2)  # The image store. Each version is simply built afresh.
CATALOGUE = Format()  # catalogue.sqlite, and the file that its page saves.
MARKS = Format()  # Matches between images, in the cache and in a run's folder.
RECORDS = Format()  # JSON files, the lines of the logs, and the pages made from them.
ONNX = Format()
