"""What the user gives now, over the settings that a run has stored. It needs no torch."""

import copy
import os
from collections.abc import Iterable
from pathlib import Path

from reid.cli.launch import Config, compose
from reid.cli.restarts import require_own_method
from reid.support.errors import require
from reid.support.files import read_json, write_json
from reid.support.runs import CONFIG, START, anchored, flatten

_OF_THE_MOMENT = ("out", "resume", "trust", "given", "device", "threads")
# A preset's values for these may differ from release to release, and a stored run keeps its own.
_FROM_THE_PRESET = (
    *("augment.crop", "augment.rotation", "augment.jitter", "dataset.preset"),
    *("graph.colour", "graph.scenes", "graph.aids_until", "model.whiten_until"),
    *("graph.marks_from", "graph.upright"),
)
# Each default that has changed, as (then, now). A job that noted the earlier one is the same job.
_CHANGED_DEFAULTS = {
    "method.k1": (20, None),
    "method.other_k1": (11, None),
    "checkpoint.every": (1, None),
    "dataset.stride": (5, 2),
    "dataset.unknown": ([], None),
}


def merged(stored: Config, config: Config, keys: Iterable[str]) -> Config:
    """The stored settings, with `config`'s values for these keys and for sections that they lack.

    A key may name a section, or a setting at any depth. Stored text is never interpolated.
    """
    result = config | copy.deepcopy(stored)
    for key in keys:
        *path, last = key.split(".")
        source, target = config, result
        for part in path:
            source, target[part] = source.get(part) or {}, target.get(part) or {}
            target = target[part]
        if last in source:
            target[last] = source[last]
    return result


def named_keys(config: Config) -> list[str]:
    """The keys that the user set: one by one, or through an overlay, a preset or a model."""
    given = list(config.get("given", []))
    if {"experiment", "preset", "model", "model.family", "model.scale"} & set(given):
        usual = flatten(compose("train", [f"dataset={config['dataset']['name']}"]))
        given += [k for k, value in flatten(config).items() if "." in k and usual.get(k) != value]
    return given + ["model.backbone"] * ("model" in given)


def resumed(stored: Config, config: Config) -> Config:
    """The settings to go on with. A requeued job may repeat all of its first arguments."""
    kept = {"model", *(key for key in _FROM_THE_PRESET if key not in config["given"])}
    if config["dataset"]["name"] == stored["dataset"].get("name"):  # Its dataset.root still holds.
        kept.add("dataset")
    if config["method"].get("_target_") == stored["method"].get("_target_"):
        kept.add("method")  # Its defaults may have changed since.
    if config["refresh"]["lag"] is None:  # The run stored the lag that null came to.
        kept.add("refresh.lag")
    return merged(stored, config, [key for key in named_keys(config) if key not in kept])


def remembered(config: Config) -> Config:
    """Note a new job's settings in its folder, and return the settings to go on with.

    The same settings, started again, resume. So does a run that was stopped before it began.
    """
    out, config = Path(config["resume"] or config["out"]).expanduser(), anchored(config)
    noted = read_json(out / START)["settings"] if (out / START).is_file() else {}
    if (out / CONFIG).exists():
        again = not config["resume"] and noted and _same_job(noted, config)
        own = {"trust": True, "given": [key for key in config["given"] if key in _OF_THE_MOMENT]}
        return config | own | {"resume": str(out)} if again else config
    if config["resume"] and "dataset" not in config["given"]:
        require(noted, f"{out} has no {CONFIG}. Name a folder that reid.train wrote.")
        if config["trust"] is not True and "method" not in config["given"]:
            require_own_method(str(noted["method"].get("_target_")))
        known = {key: value for key, value in noted.items() if key in config}
        config = resumed(known, config) | {"given": noted["given"] + config["given"]}
    config = config | {"resume": None, "out": str(out)}
    if not int(os.environ.get("RANK", 0)) and not out.is_file():
        write_json(out / START, {"settings": config})
    return config


def _same_job(noted: Config, config: Config) -> bool:
    """By the keys that both have, since an earlier release may have noted it."""
    then, now = flatten(noted), flatten(config)
    for key, change in _CHANGED_DEFAULTS.items():
        given = key in noted["given"] or key in config["given"]
        if not given and (then.get(key), now.get(key)) == change:
            del then[key]
    aside = (*_OF_THE_MOMENT, "presets")
    keys = [k for k in then.keys() & now.keys() if k.partition(".")[0] not in aside]
    added = set(config["given"]) - set(noted["given"]) - then.keys()
    same = all(then[key] == now[key] for key in keys if key != "dataset.preset")
    return same and not added & now.keys()
