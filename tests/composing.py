"""A command's settings, for tests that run it often and are not about its command line."""

import copy
import functools

import yaml

from reid.cli import launch
from reid.cli.arguments import keys_of, normalise

# No other setting follows from these.
PLAIN_SETTINGS = {
    *("device", "threads", "out", "resume", "answers", "log.table", "model.weights"),
    *("dataset.root", "dataset.labelled", "dataset.max_unreadable", "train.labels"),
    *("features", "known"),
}


def compose(command, arguments):
    """As the launcher's, which takes as long as a tiny training and so is called seldom."""
    plain = [one for one in arguments if one.partition("=")[0] in PLAIN_SETTINGS]
    config = copy.deepcopy(_composed(command, tuple(one for one in arguments if one not in plain)))
    for argument in plain:
        key, _, value = argument.partition("=")
        section, _, name = key.rpartition(".")
        (config[section] if section else config)[name] = yaml.safe_load(value)
    return config | {"given": keys_of(normalise(arguments))}


@functools.cache
def _composed(command, arguments):
    return launch.compose(command, list(arguments))
