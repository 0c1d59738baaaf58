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
_SAMPLER_SEED = "hydra.sweeper.sampler.seed"
# A plugin of Hydra, a class to import, an interpolation, and a flag.
_SIGNS_OF_CODE = ("hydra", "_target_", "${", " -")


def with_restart(arguments: list[str]) -> list[str]:
    """The arguments that let a stopped job go on.

    `resume=SWEEP` becomes that sweep's own command line. A Slurm job without `out` gets one that
    stays the same when the job is requeued. Optuna gets a seed, so that it draws the same trials.
    """
    values = {}
    for argument in arguments:
        key, _, value = argument.partition("=")
        values[key.lstrip("+")] = value.strip("'")
    if "resume" in values:
        folder = Path(values["resume"]).expanduser().absolute()
        if (folder / SWEEP).is_file() and not (folder / CONFIG).exists():
            return _resuming_sweep(folder, arguments, trusted=values.get("trust") == "true")
    seed_is_chosen = {"hydra/sweeper/sampler", _SAMPLER_SEED} & values.keys()
    if values.get("hydra/sweeper") == "optuna" and not seed_is_chosen:
        arguments = [*arguments, f"{_SAMPLER_SEED}=0"]
    has_folder = "out" in values or "resume" in values
    if not has_folder and (job := os.environ.get("SLURM_JOB_ID")):
        digest = hashlib.sha256(" ".join(arguments).encode()).hexdigest()[:8]
        return [*arguments, f"out=runs/job_{job}_{digest}"]
    return arguments


def _resuming_sweep(folder: Path, arguments: list[str], trusted: bool) -> list[str]:
    now = [argument for argument in arguments if keys_of([argument]) != ["resume"]]
    replaced = {"out", "hydra.mode", "hydra.sweep.dir", *keys_of(now)}
    stored = _stored_arguments(folder / SWEEP, trusted)
    kept = [argument for argument in stored if replaced.isdisjoint(keys_of([argument]))]
    # Of two --config-dir flags the later counts, so one that is given now outranks the stored one.
    return ["-m", *kept, *now, f"out={quote(folder)}", "++in_stopped_sweep=true"]


def require_own_method(target: str) -> None:
    require(
        re.fullmatch(r"reid\.methods\.\w+\.[A-Z]\w*", target),
        f"The run's method is {target}, from outside reid, and loading it runs its code. "
        "Pass trust=true if you trust it.",
    )


def _stored_arguments(path: Path, trusted: bool) -> list[str]:
    """A sweep's arguments. This changes to its working folder, so its relative paths hold again."""
    try:
        hydra = yaml.safe_load(read_text(path))["hydra"]
        own = [a for a in hydra["overrides"]["hydra"] if not a.startswith("hydra.mode=")]
        arguments, home = [*map(str, hydra["overrides"]["task"]), *own], hydra["runtime"]["cwd"]
        for source in hydra["runtime"].get("config_sources", []):
            if source["provider"] == "command-line":
                arguments.append(f"--config-dir={source['path']}")
    except (yaml.YAMLError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged. Give the sweep's first command again.") from error
    for argument in arguments:
        may_run_code = any(sign in f" {argument}" for sign in _SIGNS_OF_CODE)
        require(
            trusted or not may_run_code,
            f"The sweep in {path.parent} has {argument}, which may run code from outside reid. "
            "Pass trust=true if you trust it.",
        )
    with contextlib.suppress(OSError):
        os.chdir(home)
    return arguments
