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

# These keys belong to one start of a job, and may differ when it is started again.
_OF_ONE_START = ("out", "resume", "trust", "given", "device", "threads")
# A preset's values for these may differ from release to release, and a stored run keeps its own.
_FROM_THE_PRESET = (
    *("augment.crop", "augment.rotation", "augment.jitter", "dataset.preset"),
    *("graph.colour", "graph.scenes", "graph.aids_until", "model.whiten_until"),
    *("graph.marks_from", "graph.upright"),
)
# Each default that has changed, as (key, then, now). A job that noted the earlier one is the same.
_CHANGED_DEFAULTS = [
    ("method.k1", 20, None),
    ("method.other_k1", 11, None),
    ("checkpoint.every", 1, None),
    ("dataset.stride", 5, 2),
    ("dataset.unknown", [], None),
    ("dataset.corners", False, None),
    # The published recipes on MSMT17 and VeRi.
    ("method.eps", 0.4, 0.6),
    ("train.epochs", 40, 50),
    ("train.steps", 101, 254),
    ("train.steps", 101, 295),
]


def folder_of(config: Config) -> Path:
    """The folder that a training writes to."""
    return Path(config["resume"] or config["out"]).expanduser()


def merged(stored: Config, config: Config, keys: Iterable[str]) -> Config:
    """The stored settings, with `config`'s values for these keys and for sections that they lack.

    A key may name a section, or a setting at any depth. Stored text is never interpolated.
    """
    result = config | copy.deepcopy(stored)
    for key in keys:
        *sections, name = key.split(".")
        source, target = config, result
        for section in sections:
            target[section] = target.get(section) or {}
            source, target = source.get(section) or {}, target[section]
        if name in source:
            target[name] = source[name]
    return result


def named_keys(config: Config) -> list[str]:
    """The keys that the user set: one by one, or through an overlay, a preset or a model."""
    named = list(config.get("given", []))
    if {"experiment", "preset", "model", "model.family", "model.scale"} & set(named):
        # Each of these sets many keys at once. They are those that differ from the defaults.
        defaults = flatten(compose("train", [f"dataset={config['dataset']['name']}"]))
        for key, value in flatten(config).items():
            if "." in key and defaults.get(key) != value:
                named.append(key)
    if "model" in named:
        named.append("model.backbone")
    return named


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


def note_or_resume(config: Config) -> Config:
    """Note a new job's settings in its folder, and return the settings to go on with.

    The same settings, started again, resume. So does a run that was stopped before it began.
    """
    out, config = folder_of(config), anchored(config)
    noted = read_json(out / START)["settings"] if (out / START).is_file() else {}

    if (out / CONFIG).exists():  # A run has begun here.
        if config["resume"] or not noted or not _is_same_job(noted, config):
            return config
        given = [key for key in config["given"] if key in _OF_ONE_START]
        return config | {"resume": str(out), "trust": True, "given": given}

    if config["resume"] and "dataset" not in config["given"]:  # It was stopped before it began.
        require(noted, f"{out} has no {CONFIG}. Name a folder that reid.train wrote.")
        if config["trust"] is not True and "method" not in config["given"]:
            require_own_method(str(noted["method"].get("_target_")))
        given = noted["given"] + config["given"]
        config = resumed(_with_present_keys(noted, config), config) | {"given": given}

    config = config | {"resume": None, "out": str(out)}
    is_first_rank = int(os.environ.get("RANK", 0)) == 0
    if is_first_rank and not out.is_file():
        write_json(out / START, {"settings": config})
    return config


def _with_present_keys(noted: Config, config: Config) -> Config:
    """What an earlier release noted, without the sections that are gone and with the new keys.

    Migrations do not run on these settings. No step was taken, so a new key may have its default.
    """
    result = {key: value for key, value in noted.items() if key in config}
    for name, section in result.items():
        # `config` may describe another dataset or method, whose keys would not fit.
        if isinstance(section, dict) and name not in ("dataset", "method"):
            result[name] = config[name] | section
    return result


def _is_same_job(noted: Config, config: Config) -> bool:
    """Only the keys that both have are compared, since an earlier release may have noted it."""
    then, now = flatten(noted), flatten(config)
    for key, old, new in _CHANGED_DEFAULTS:
        is_given = key in noted["given"] or key in config["given"]
        if not is_given and (then.get(key), now.get(key)) == (old, new):
            then.pop(key, None)

    newly_given = set(config["given"]) - set(noted["given"])
    if any(key in now and key not in then for key in newly_given):
        return False
    for key in then.keys() & now.keys():
        # A preset shows in the values that it has chosen, and those are compared.
        is_exempt = key.partition(".")[0] in (*_OF_ONE_START, "presets") or key == "dataset.preset"
        if not is_exempt and then[key] != now[key]:
            return False
    return True
