"""Going on after a stop: a job that is started again, a run that had not begun, a whole sweep.

This needs no torch, so a run's folder can say what it is for within the first moments.
"""

import contextlib
import hashlib
import os
import re
from pathlib import Path
from typing import Any

import yaml

from reid.cli.arguments import keys_of, quote
from reid.support.errors import UserError, require
from reid.support.files import read_json, write_json
from reid.support.runs import CONFIG, START, anchored, flatten
from reid.support.sheets import read_text

Config = dict[str, Any]
SWEEP = "multirun.yaml"  # Hydra's record of a sweep.
_OF_THE_MOMENT = ("out", "resume", "trust", "given", "device", "threads")


def remembered(config: Config) -> Config:
    """Note a new job's settings in its folder, and return the settings to go on with.

    The same settings, started again, resume. So does a run that was stopped before it began.
    """
    out, config = Path(config["resume"] or config["out"]).expanduser(), anchored(config)
    noted = read_json(out / START)["settings"] if (out / START).is_file() else None
    if (out / CONFIG).exists():
        again = not config["resume"] and noted and _essence(noted) == _essence(config)
        own = {"trust": True, "given": [key for key in config["given"] if key in _OF_THE_MOMENT]}
        return config | own | {"resume": str(out)} if again else config
    if config["resume"] and "dataset" not in config["given"]:
        require(noted, f"{out} has no {CONFIG}. Name a folder that reid.train wrote.")
        config = _under(noted or {}, config)
    config = config | {"resume": None, "out": str(out)}
    if not int(os.environ.get("RANK", 0)) and not out.is_file():
        write_json(out / START, {"settings": config})
    return config


def with_restart(arguments: list[str]) -> list[str]:
    """The command line of a stopped sweep for `resume=SWEEP`, and a lasting `out` under Slurm."""
    values = {key: value.strip("'") for key, _, value in (a.partition("=") for a in arguments)}
    folder = Path(values.get("resume", "")).expanduser().absolute()
    if "resume" in values and (folder / SWEEP).is_file() and not (folder / CONFIG).exists():
        now = [argument for argument in arguments if not argument.startswith("resume=")]
        replaced = {"out", "hydra.mode", "hydra.sweep.dir", *keys_of(now)}
        stored = _sweep(folder / SWEEP, values.get("trust") == "true")
        kept = [argument for argument in stored if not replaced.intersection(keys_of([argument]))]
        return ["-m", *kept, *now, f"out={quote(folder)}", "++in_stopped_sweep=true"]
    if (job := os.environ.get("SLURM_JOB_ID")) and not {"out", "resume"} & set(values):
        mark = hashlib.sha256(" ".join(arguments).encode()).hexdigest()[:8]
        return [*arguments, f"out=runs/job_{job}_{mark}"]
    return arguments


def require_own_method(target: str) -> None:
    require(
        re.fullmatch(r"reid\.methods\.\w+\.[A-Z]\w*", target),
        f"The run's method is {target}, from outside reid, and loading it runs its code. "
        "Pass trust=true if you trust it.",
    )


def _sweep(path: Path, trusted: bool) -> list[str]:
    """Its arguments. Its relative paths hold again, since this changes to its working folder."""
    try:
        hydra = yaml.safe_load(read_text(path))["hydra"]
        own = [a for a in hydra["overrides"]["hydra"] if not a.startswith("hydra.mode=")]
        arguments, home = [*map(str, hydra["overrides"]["task"]), *own], hydra["runtime"]["cwd"]
    except (yaml.YAMLError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged. Give the sweep's first command again.") from error
    for argument in arguments:
        require(
            trusted
            or not any(sign in f" {argument}" for sign in ("hydra", "_target_", "${", " -")),
            f"The sweep in {path.parent} has {argument}, which may run code from outside reid. "
            "Pass trust=true if you trust it.",
        )
    with contextlib.suppress(OSError):
        os.chdir(home)
    return arguments


def _essence(config: Config) -> Config:
    return {key: value for key, value in config.items() if key not in _OF_THE_MOMENT}


def _under(noted: Config, config: Config) -> Config:
    """The noted settings, with those given now. Its method is stored text, and so not trusted."""
    if config["trust"] is not True and "method" not in config["given"]:
        require_own_method(str(noted["method"].get("_target_")))
    flat = flatten(config)
    merged = {
        k: {**config[k], **v} if isinstance(v, dict) and k != "method" else v
        for k, v in noted.items()
        if k in config
    }
    for key in config["given"]:
        section, _, rest = key.partition(".")
        if rest and key in flat and "." not in rest:
            merged[section][rest] = flat[key]
        elif section in config:
            merged[section] = config[section]
    return config | merged | {"given": noted["given"] + config["given"]}
