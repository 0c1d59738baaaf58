"""The files of defaults in conf/, read as text: for `--help`, and to check arguments."""

import functools
import re
from pathlib import Path
from typing import Any

import yaml

_PACKAGE = Path(__file__).parents[1]
# Inside the package in a wheel, and beside it in a checkout.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
_USAGE = (
    "Change a setting with key=value; with -m, key=a,b runs one job for each value. Add\n"
    "--cfg job --resolve to see every value, those of the dataset and the method too."
)
_HYDRAS_SECTIONS = re.compile(r"^(defaults|hydra):.*\n( .*\n)*", re.MULTILINE)


def help_text(command: str) -> str:
    """A command's settings with their comments: its own, and then those that it shares."""
    texts = [_HYDRAS_SECTIONS.sub("", text).strip() for text in _texts(command)]
    return "\n\n".join([*texts, _USAGE])


@functools.cache
def groups_of(command: str) -> set[str]:
    """The groups, such as `dataset` and `method`, in which a command lets the user choose."""
    entries = [entry for text in _texts(command) for entry in _defaults_list(text)]
    return {group for entry in entries if isinstance(entry, dict) for group in entry}


def top_level_names(command: str) -> set[str]:
    """A command's keys that have no dot, and its sections."""
    keys = {key for text in _texts(command) for key in yaml.safe_load(text)}
    return (keys | groups_of(command)) - {"defaults", "hydra"}


def setting_names() -> set[str]:
    """The last part of every key of every command."""
    text = "\n".join(path.read_text("utf-8") for path in CONF.rglob("*.yaml"))
    return set(re.findall(r"^ *(\w+):", text, re.MULTILINE))


def choices_in(group: str) -> list[str]:
    """What a user can choose in a group such as `method`."""
    return sorted(path.stem for path in (CONF / group).glob("[!_]*.yaml"))


def _texts(name: str) -> list[str]:
    """The text of conf/NAME.yaml, and then of each file that it includes."""
    texts = [(CONF / f"{name}.yaml").read_text("utf-8")]
    for entry in _defaults_list(texts[0]):
        if isinstance(entry, str) and (CONF / f"{entry}.yaml").exists():
            texts += _texts(entry)
    return texts


def _defaults_list(text: str) -> list[Any]:
    return yaml.safe_load(text).get("defaults", [])
