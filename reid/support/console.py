"""What the user sees: messages, warnings and progress."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from tqdm import tqdm

log = logging.getLogger("reid")
SECONDS_BETWEEN_LINES = 15  # Of progress, where there is no terminal to draw a bar on.
SECONDS_WORTH_A_LINE = 2  # A job that ends sooner prints no progress at all.
_PREFIXES = {logging.WARNING: "Warning: ", logging.ERROR: "Error: "}


class _AboveTheBars(logging.Handler):
    """Prints a message without tearing a progress bar. Warnings and errors go to stderr."""

    def emit(self, record: logging.LogRecord) -> None:
        stream = sys.stderr if record.levelno >= logging.WARNING else sys.stdout
        text = _PREFIXES.get(record.levelno, "") + record.getMessage()
        encoding = stream.encoding or "utf-8"
        tqdm.write(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)
        stream.flush()


def show_messages(level: int = logging.INFO) -> None:
    """Print the package's messages. The commands call this; the Python API leaves it to you."""
    log.handlers[:] = [_AboveTheBars()]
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
            counted = f"{self.done:,}/{self.total:,} {self.unit}s"
            log.info(f"{self.title}: {counted}, {rate:,.1f} a second  {note}".rstrip())
