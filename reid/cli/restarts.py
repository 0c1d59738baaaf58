"""Going on after a stop: a whole sweep, and a job that a scheduler starts again."""

import contextlib
import hashlib
import os
import re
from pathlib import Path

import yaml

from reid.cli.arguments import keys_of, quote
from reid.support.errors import UserError, require
from reid.support.runs import CONFIG
from reid.support.sheets import read_text

SWEEP = "multirun.yaml"  # Hydra's record of a sweep.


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
