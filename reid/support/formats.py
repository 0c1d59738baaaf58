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
        """A file's version as a number, or an error if this release cannot read it."""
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
    model.setdefault("stripes", None)
    model.setdefault("frozen", 0)
    model |= {"freeze_statistics": False, "drop_path": 0.0, "ceil_pool": False}
    model |= {"whiten": None, "whiten_until": None}
    model |= {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


# Each of these gives a stored run the values under which it goes on learning as it began.


def _config_2(config: Tree) -> None:
    model, train = config["model"], config["train"]
    refresh, method = config["refresh"], config["method"]
    _model_settings_2(model)
    train |= {"cuda_graphs": False, "teacher": None, "labels": False}
    config["optim"] |= {"layer_decay": 1.0, "decay_norms": True}
    config["graph"].setdefault("scenes", 0)
    config["graph"]["whiten"] = None
    config["dataset"] |= {"scoped": False, "min_visibility": 0.0}
    config["dataset"] |= {"tracks_apart": False, "track_holdout": 0.0}
    if "jaccard" in method:  # A clustering method of ours, or a subclass of one.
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
    method = config["method"]
    if "hard_share" in method:  # A multi-label method of ours, or a subclass of one.
        method.setdefault("temperature", None)
    if str(method.get("_target_")).endswith(".Gsmlp"):
        method.setdefault("own_camera", None)


def _config_5(config: Tree) -> None:
    config["graph"] |= {"marks": False, "marks_from": 0, "upright": True}
    config["dataset"]["mend"] = False
    if str(config["method"].get("_target_")).endswith(".CameraProxy"):
        config["method"]["gaps"] = False


def _config_6(config: Tree) -> None:
    config["train"]["save_memory"] = True
    config.setdefault("answers", None)
    config["sources"] = []
    config["refresh"].setdefault("cache_gib", 4.0)
    for key in ("mlflow", "wandb", "table"):
        config["log"].setdefault(key, False)
    config["dataset"].setdefault("unknown", [])
    config["dataset"].setdefault("corners", False)
    config["dataset"].setdefault("variant", None)
    # Its files are read as they were, with no question asked.
    config["dataset"] |= {"day_first": "skip", "frame_size": [], "vid_stride": 1, "sides": False}
    config["dataset"] |= {"recognise": False, "scale_boxes": True, "named_image": True}
    config["dataset"] |= {"train_alone": True, "turn_boxes": False, "boxes_apart": False}
    config["dataset"]["clips"] = False  # Each clip stays a camera of its own.
    config["graph"]["time"] = False
    config["augment"]["blur"] = 0.0
    if "jaccard" in config["method"]:
        _to_linkage(config["method"])


def _to_linkage(method: Tree) -> None:
    """The one exception: the linkage takes the place of the rules for pairs, gaps and bursts."""
    pairs = method.pop("pairs", False)
    for key in ("adapt", "gaps"):
        method.pop(key, None)
    method["join"] = None
    if pairs:
        method |= {"eps": None, "k1": 2, "other_k1": 1, "join": 0.6}
    elif method["eps"] is None:
        for key, earlier_default in (("k1", 20), ("other_k1", 11)):  # Those suited DBSCAN.
            if method[key] == earlier_default:
                method[key] = None


def _model_2(state: Tree) -> None:
    _model_settings_2(state["config"])


def _checkpoint_2(state: Tree) -> None:
    """Version 1 numbered the optimiser's moments: the backbone's that learned, then the rest."""
    _model_2(state["encoder"])
    weights, frozen = state["encoder"]["weights"], state["encoder"]["config"]["frozen"]
    names = [name for name in weights if name.startswith("backbone.")]
    if frozen:
        last_frozen_stage = f"backbone.layer{frozen}."
        last = max(at for at, name in enumerate(names) if name.startswith(last_frozen_stage))
        names = names[last + 1 :]
    buffers = ("running_mean", "running_var", "batches_tracked")
    names = [name for name in names if not name.endswith(buffers)]
    names += [name for name in ("power", "neck.weight") if name in weights]
    learner = state["learner"]
    learner["optimiser"] = {
        f"encoder.{names[int(number)]}": moments for number, moments in learner["optimiser"].items()
    }
    learner["objective"] = {}


def _checkpoint_3(state: Tree) -> None:
    """Targets had the field `pairs`, and constraints had their `tags` under the name `marks`."""
    state["source_statistics"] = []
    request = state["request"] or {}
    for targets in ((state["generation"] or {}).get("targets"), request.get("previous")):
        if targets:
            targets.pop("pairs", None)
    constraints = request.get("constraints")
    if constraints:
        constraints["tags"] = constraints.pop("marks")


def _never_read(contents: Any) -> None:
    """Stands for a change of a format whose files are built afresh."""


CONFIG = Format((_config_2, _config_3, _config_4, _config_5, _config_6))  # config.yaml
MODEL = Format((_model_2,))  # model.safetensors
CHECKPOINT = Format((_checkpoint_2, _checkpoint_3))
FEATURES = Format()  # Feature files, and so search indexes.
# The image store. Its version is part of a store's name, so an older one is never read.
STORE = Format((_never_read, _never_read))
MARKS = Format()  # Matches between images, in the cache and in a run's folder.
CAPTURE_TIMES = Format()  # The times and keywords in photos' tags, in the cache.
RECORDS = Format()  # JSON files, the lines of the logs, and the pages made from them.
ONNX = Format()
# A saved `reid.Gallery`. The names of the fields of `Matcher`, and of all in it, are part of it.
GALLERY = Format()
# A catalogue's migration makes events, so its format is in catalogue/opening.py.
