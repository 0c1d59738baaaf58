"""What the user sees: messages, warnings and progress."""

import json
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from tqdm import tqdm

from reid.support.formats import RECORDS

log = logging.getLogger("reid")
SECONDS_BETWEEN_LINES = 15  # Of progress, where there is no terminal to draw a bar on.
SECONDS_WORTH_A_LINE = 2  # A job that ends sooner prints no progress at all.
# A program that starts a command can name a file here, and read the command's messages as data.
MESSAGES_VARIABLE = "REID_MESSAGES"
_topic = ContextVar("topic", default="")
_PREFIXES = {logging.WARNING: "Warning: ", logging.ERROR: "Error: "}


class _AboveTheBars(logging.Handler):
    """Prints a message without tearing a progress bar. Warnings and errors go to stderr."""

    def emit(self, record: logging.LogRecord) -> None:
        stream = sys.stderr if record.levelno >= logging.WARNING else sys.stdout
        text = _PREFIXES.get(record.levelno, "") + record.getMessage()
        encoding = stream.encoding or "utf-8"
        tqdm.write(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)
        stream.flush()


class _AsJson(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = {"level": record.levelname, "topic": _topic.get(), "text": record.getMessage()}
        return json.dumps({"format_version": RECORDS.version, **message})


@contextmanager
def about(topic: str) -> Iterator[None]:
    """Say what the messages that are logged inside are about."""
    token = _topic.set(topic)
    try:
        yield
    finally:
        _topic.reset(token)


def show_messages(level: int = logging.INFO) -> None:
    """Print the package's messages. The commands call this; the Python API leaves it to you."""
    for earlier in log.handlers:
        earlier.close()
    log.handlers[:] = [_AboveTheBars()]
    if path := os.environ.get(MESSAGES_VARIABLE):
        log.addHandler(to_file := logging.FileHandler(path, encoding="utf-8"))
        to_file.setFormatter(_AsJson())
    log.setLevel(level)
    log.propagate = False


class Advance(Protocol):
    def __call__(self, count: int, note: str = "") -> None:
        """Count some more units as done, and show `note` beside the total."""


@contextmanager
def progress(title: str, total: int, unit: str, done: int = 0) -> Iterator[Advance]:
    """Show progress as a bar on a terminal, and as a line now and then elsewhere.

    With an empty title, nothing is shown.
    """
    if not title or not log.isEnabledFor(logging.INFO):
        yield lambda count, note="": None
    elif not sys.stderr.isatty():
        yield _ProgressLines(title, total, unit, done)
    else:
        with tqdm(desc=title, total=total, initial=done, unit=unit, leave=False) as bar:

            def advance(count: int, note: str = "") -> None:
                bar.set_postfix_str(note, refresh=False)
                bar.update(count)

            yield advance


class _ProgressLines:
    def __init__(self, title: str, total: int, unit: str, done: int) -> None:
        self.title, self.total, self.unit = title, total, unit
        self.done = self.done_at_start = done
        self.began = self.printed = time.perf_counter()

    def __call__(self, count: int, note: str = "") -> None:
        self.done += count
        now = time.perf_counter()
        is_due = now - self.printed > SECONDS_BETWEEN_LINES
        is_last = self.done == self.total and now - self.began > SECONDS_WORTH_A_LINE
        if is_due or is_last:
            self.printed = now
            rate = (self.done - self.done_at_start) / (now - self.began)
            so_far = f"{self.done:,}/{self.total:,} {self.unit}s"
            with about("progress"):
                log.info(f"{self.title}: {so_far}, {rate:,.1f} a second  {note}".rstrip())


def counted(count: int, noun: str) -> str:
    """Such as "1 image" or "1,200 images"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
