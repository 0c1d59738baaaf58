"""Running a command under Hydra, with a user's mistake as a few lines and status 2."""

import contextlib
import difflib
import errno
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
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

from reid.cli.arguments import keys_of, normalise
from reid.cli.recipes import look_up, table
from reid.cli.restarts import with_restart
from reid.support.console import log, show_messages
from reid.support.errors import UserError
from reid.support.runs import CONFIG

_PACKAGE = Path(__file__).parents[1]
# Inside the package in a wheel, and beside it in a checkout.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
_USAGE = (
    "Change a setting with key=value; with -m, key=a,b runs one job for each value. Add\n"
    "--cfg job --resolve to see every value, those of the dataset and the method too."
)

Config = dict[str, Any]

ConfigStore.instance().store("recipes", table())
OmegaConf.register_new_resolver("recipe", look_up, replace=True)


def launch(name: str, job: Callable[[Config], float | None]) -> None:
    """Run `job` on conf/<name>.yaml and the command line; in a sweep, once for each job.

    The config that it gets has `given`, the keys that the user set, and the job's own `out`. What
    it returns goes to the sweeper.
    """

    @hydra.main(config_path=str(CONF), config_name=name, version_base="1.3")
    def main(composed: DictConfig) -> float | None:
        state = HydraConfig.get()
        # Here, because a launcher may start a sweep's jobs in other processes.
        level = logging.ERROR if int(os.environ.get("RANK", 0)) else logging.INFO
        show_messages(level, lambda text: in_own_words(text, name))
        if state.mode == RunMode.MULTIRUN:  # A job's failure is left to Hydra, so that others run.
            return job(_job_of_a_sweep(plain(composed, list(state.overrides.task)), state))
        with _mistakes_exit(name):
            return job(plain(composed, list(state.overrides.task)))

    if {"-h", "--help"} & set(sys.argv[1:]):
        print(f"{explained(name)}\n{_USAGE}")
        return
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Or Hydra would print errors itself, and exit with 1.
    with _mistakes_exit(name):
        sys.argv[1:] = normalise(with_restart(sys.argv[1:]) if name == "train" else sys.argv[1:])
        main()


def explained(name: str) -> str:
    """A command's settings with their comments: its own, then those that it shares."""
    text = (CONF / f"{name}.yaml").read_text("utf-8")
    defaults: Any = OmegaConf.create(text).get("defaults", [])  # type: ignore[arg-type, union-attr]
    shared = [
        explained(n) for n in defaults if isinstance(n, str) and (CONF / f"{n}.yaml").exists()
    ]
    own = re.sub(r"^(defaults|hydra):.*\n( .*\n)*", "", text, flags=re.MULTILINE)
    return "\n".join([own.strip() + "\n", *shared])


def _job_of_a_sweep(config: Config, state: Any) -> Config:
    out = state.runtime.output_dir
    if config.pop("in_stopped_sweep", False) and Path(out, CONFIG).exists():
        config["resume"] = out
    if not config.get("resume"):
        config |= {"out": out, "given": [*config["given"], "out"]}
    else:  # Any out= is the sweep's.
        config["given"] = [key for key in config["given"] if key != "out"]
    tunes = "objective" in config and not state.sweeper._target_.endswith(".BasicSweeper")
    if tunes and "dataset.validation" not in config["given"]:
        log.info("A sweeper chooses by the score, so it is taken on validation identities.")
        config["dataset"]["validation"] = True
    return config


def in_own_words(text: str, command: str) -> str:
    """Advice that names training's keys, for a command that spells them otherwise."""
    if command not in ("embed", "search"):
        return text
    text = text.replace("Set dataset.root to", "Name").replace("+dataset=", "format=")
    text = text.replace("graph.backend", "backend").replace("dataset.root", "the path")
    return re.sub(r"(?<=[ '\"])dataset\.(?=[a-z])", "", text)


def compose(name: str, overrides: list[str]) -> Config:
    """What `launch` would give a job, without a command line."""
    overrides, running = normalise(overrides), GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()  # The caller may be a Hydra application too.
    try:
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            return plain(hydra.compose(name, overrides), overrides)
    except (HydraException, OmegaConfBaseException) as error:
        failure = error
    finally:
        GlobalHydra.instance().hydra = running
    raise UserError(explain(failure, name)) from failure


def plain(composed: DictConfig, overrides: list[str]) -> Config:
    config: Any = OmegaConf.to_container(composed, resolve=True)
    if "preset" in config and all(
        isinstance(config.get(key), dict) for key in ("dataset", "model")
    ):
        config["dataset"]["preset"] = config["preset"]
        del config["model"]["family"], config["model"]["scale"]  # They have chosen the recipe.
    return {**config, "given": keys_of(overrides)}


def explain(error: Exception, command: str) -> str:
    if isinstance(error, UserError):
        return str(error)
    text, listing = str(error), f"`python -m reid.{command} --help` lists the settings."
    if unknown := re.match(r"Could not override '([^']+)'", text):
        known = "\n".join(path.read_text("utf-8") for path in CONF.rglob("*.yaml"))
        section, dot, last = unknown[1].rpartition(".")
        names = set(re.findall(r"^ *(\w+):", known, re.MULTILINE)) - {last}
        guess = "".join(
            f" Did you mean {section}{dot}{n}?"
            for n in difflib.get_close_matches(last, names, 1, 0.75)
        )
        return f"{unknown[1]} is not a setting here.{guess} {listing}"
    if missing := re.search(r"Could not find '(\w+)/([^']*)'", text):
        choices = sorted(path.stem for path in (CONF / missing[1]).glob("[!_]*.yaml"))
        return f"{missing[1]}={missing[2]} is not known. Use one of: {', '.join(choices)}."
    if ours := re.search(r"UserError raised while resolving interpolation: (.*)", text):
        return ours[1]
    key = getattr(error, "full_key", None)
    reason = (text.strip().splitlines() or [repr(error.__cause__)])[0]
    return f"{f'{key}: ' if key else ''}{reason}\nWrite settings as key=value. {listing}"


@contextlib.contextmanager
def _mistakes_exit(command: str) -> Iterator[None]:
    try:
        yield
        return
    except (UserError, HydraException, OmegaConfBaseException) as error:
        status, message = 2, f"Error: {in_own_words(explain(error, command), command)}"
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        if error.filename is None and not full:
            raise
        cure = "Free some space, or choose another out=DIR." if full else "Check the path."
        status, message = 2, f"Error: {error.filename or 'The output'}: {error.strerror}. {cure}"
    except KeyboardInterrupt as stop:
        status, message = getattr(stop, "status", 130), "Stopped."
    print(message, file=sys.stderr)
    sys.exit(status)
