"""Showing a user's mistake as a few lines and an exit status, and not as a traceback."""

import contextlib
import difflib
import errno
import sys
from collections.abc import Iterator

from hydra.errors import ConfigCompositionException, HydraException, MissingConfigException
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from reid.cli.defaults import choices_in, setting_names, top_level_names
from reid.support.console import log
from reid.support.errors import UserError

BAD_INPUT, INTERRUPTED = 2, 130  # Exit statuses, as shells use them.


@contextlib.contextmanager
def exit_on_mistakes(command: str) -> Iterator[None]:
    try:
        yield
    except (UserError, HydraException, OmegaConfBaseException) as error:
        log.error(explain(error, command))
        sys.exit(BAD_INPUT)
    except OSError as error:
        disk_is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        if error.filename is None and not disk_is_full:
            raise
        cure = "Free some space, or choose another out=DIR." if disk_is_full else "Check the path."
        log.error(f"{error.filename or 'The output'}: {error.strerror}. {cure}")
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt as stop:
        print("Stopped.", file=sys.stderr)
        sys.exit(getattr(stop, "status", INTERRUPTED))  # A stop by a signal has its own status.


def explain(error: Exception, command: str) -> str:
    """The cause and the cure of an error of ours, of Hydra's or of OmegaConf's."""
    for link in _chain(error):
        if isinstance(link, UserError):  # OmegaConf wraps one that `${recipe:…}` raises.
            return str(link)
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        # Hydra lists no options if the name was one of several, as in experiment=[cpu,vit].
        options = error.options or (choices_in(group) if group else [])
        if choices := [option for option in options if not option.startswith("_")]:
            own = " For one of your own, give --config-dir." if group == "method" else ""
            return f"{group}={name} is not known. Use one of: {', '.join(choices)}.{own}"
    cause = error.__cause__
    if isinstance(error, ConfigCompositionException) and isinstance(
        cause, ConfigAttributeError | ConfigKeyError
    ):
        return unknown_setting(str(cause.full_key), command)
    reason = str(error).strip().partition("\n")[0] or repr(cause)
    if isinstance(error, OmegaConfBaseException) and error.full_key:
        reason = f"{error.full_key}: {reason}"
    return f"{reason}\nWrite settings as key=value. {_see_help(command)}"


def unknown_setting(key: str, command: str) -> str:
    section, dot, name = key.rpartition(".")
    known = setting_names() if section else top_level_names(command)
    similar = difflib.get_close_matches(name, known - {name}, n=1, cutoff=0.75)
    guess = f" Did you mean {section}{dot}{similar[0]}?" if similar else ""
    if key in ("time", "marks") and "graph" in known:  # Scores and searches have these two.
        guess = f" Did you mean graph.{key}?"
    if key == "tests":
        guess = " Give it to reid.evaluate, with run=DIR."
    if section == "method":
        guess += " If you did not give it, +experiment= did, and does not suit this method."
    return f"{key} is not a setting here.{guess} {_see_help(command)}"


def _see_help(command: str) -> str:
    return f"`python -m reid.{command} --help` lists the settings."


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """An error, and then each one that led to it."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
