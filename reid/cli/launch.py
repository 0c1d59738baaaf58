"""Composing a command's settings with Hydra, and running the command on them."""

import gc
import importlib
import logging
import os
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from reid.cli.arguments import GROUPS, keys_of, normalise, respelled
from reid.cli.defaults import CONF, groups_of, help_text
from reid.cli.mistakes import exit_on_mistakes, explain, unknown_setting
from reid.cli.recipes import for_dataset, look_up, table
from reid.cli.restarts import with_restart
from reid.cli.sweeps import noting_job, reporting_on_a_sweep
from reid.support.console import log, show_messages
from reid.support.errors import UserError
from reid.support.runs import CONFIG

# A command's settings as plain, nested data. The key `given` lists those that the user set.
Config = dict[str, Any]

ConfigStore.instance().store("recipes", table())
OmegaConf.register_new_resolver("recipe", look_up, replace=True)
OmegaConf.register_new_resolver("for_dataset", for_dataset, replace=True)


def launch(command: str, job: Callable[[Config], float | None]) -> None:
    """Run `job` on conf/<command>.yaml and the command line; in a sweep, once for each job.

    What `job` returns goes to the sweeper.
    """

    @hydra.main(config_path=str(CONF), config_name=command, version_base="1.3")
    def main(composed: DictConfig) -> float | None:
        _show_messages()  # Again, because a launcher may start a sweep's jobs in other processes.
        # Training notes its start first, and a report needs no model.
        if command not in ("train", "report"):
            import_model_libraries()
        state = HydraConfig.get()
        overrides = list(state.overrides.task)
        if state.mode == RunMode.MULTIRUN:  # A job's failure is left to Hydra, so that others run.
            folder = Path(state.runtime.output_dir)
            # With resume=, a job goes on in another folder than the one that Hydra gives it.
            trains_there = command == "train" and "resume" not in keys_of(overrides)
            with noting_job(folder, overrides) if trains_there else nullcontext():
                return job(_job_of_a_sweep(_plain(composed, overrides), state))
        with exit_on_mistakes(command):
            return job(_plain(composed, overrides))

    arguments = sys.argv[1:]
    if "-h" in arguments or "--help" in arguments:
        print(help_text(command))
        return
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Or Hydra would print errors itself, and exit with 1.
    _show_messages()
    with exit_on_mistakes(command), reporting_on_a_sweep():
        if command == "train":
            arguments = with_restart(arguments)
        sys.argv[1:] = _for_hydra(command, arguments)
        main()


def import_model_libraries() -> None:
    """Import timm and torch with the garbage collector paused, which saves a third of the time.

    They make a great many objects that are never freed, so later collections pass those over too.
    """
    if "timm" in sys.modules:
        return
    gc.disable()
    try:
        importlib.import_module("timm")
        gc.freeze()
    finally:
        gc.enable()


def compose(command: str, overrides: list[str]) -> Config:
    """What `launch` would give a job, without a command line."""
    overrides = _for_hydra(command, overrides)
    callers_hydra = GlobalHydra.instance().hydra  # The caller may be a Hydra application too.
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            return _plain(hydra.compose(command, overrides), overrides)
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(explain(error, command)) from error
    finally:
        GlobalHydra.instance().hydra = callers_hydra


def _show_messages() -> None:
    """Of several ranks, only the first says more than its errors."""
    is_first_rank = int(os.environ.get("RANK", 0)) == 0
    show_messages(logging.INFO if is_first_rank else logging.ERROR)


def _for_hydra(command: str, arguments: list[str]) -> list[str]:
    if command in ("embed", "search"):
        arguments = [respelled(argument) for argument in arguments]
    arguments = normalise(arguments)
    for key in keys_of(arguments):
        if key in GROUPS and key not in groups_of(command):
            raise UserError(unknown_setting(key, command))
    return arguments


def _plain(composed: DictConfig, overrides: list[str]) -> Config:
    config: Any = OmegaConf.to_container(composed, resolve=True)
    has_sections = isinstance(config.get("dataset"), dict) and isinstance(config.get("model"), dict)
    if "preset" in config and has_sections:
        config["dataset"]["preset"] = config["preset"]
        # These two have chosen the recipe, and the model itself has no use for them.
        del config["model"]["family"], config["model"]["scale"]
    return {**config, "given": keys_of(overrides)}


def _job_of_a_sweep(config: Config, state: Any) -> Config:
    """Give one job of a sweep its own folder, and let it resume there if it had begun."""
    out = state.runtime.output_dir
    if config.pop("in_stopped_sweep", False) and Path(out, CONFIG).exists():
        config["resume"] = out
    if config.get("resume"):  # Any out= is the sweep's, and not this job's.
        config["given"] = [key for key in config["given"] if key != "out"]
    else:
        config |= {"out": out, "given": [*config["given"], "out"]}
    is_tuning = "objective" in config and not state.sweeper._target_.endswith(".BasicSweeper")
    if is_tuning and "dataset.validation" not in config["given"]:
        log.info("A sweeper chooses by the score, so it is taken on validation identities.")
        config["dataset"]["validation"] = True
    return config
