"""What the user sees: messages, warnings and progress."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger("reid")
SECONDS_BETWEEN_LINES = 15


class _AboveTheBars(logging.Handler):
    def __init__(self, reword: Callable[[str], str]) -> None:
        super().__init__()
        self.reword = reword

    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        stream = sys.stderr if warning else sys.stdout
        text = ("Warning: " if warning else "") + self.reword(record.getMessage())
        encoding = stream.encoding or "utf-8"
        tqdm.write(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)
        stream.flush()


def show_messages(level: int = logging.INFO, reword: Callable[[str], str] = str) -> None:
    """Print the package's messages. The commands call this; the Python API leaves it to you."""
    log.handlers[:] = [_AboveTheBars(reword)]
    log.setLevel(level)
    log.propagate = False


@contextmanager
def progress(title: str, total: int, unit: str, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yield `advance(count, note)`: a bar on a terminal, a line now and then elsewhere.

    With an empty title, nothing is shown.
    """
    visible = title and log.isEnabledFor(logging.INFO) and sys.stderr.isatty()
    bar = tqdm(desc=title, total=total, initial=done, unit=unit, leave=False) if visible else None
    first = done
    began = printed = time.perf_counter()

    def advance(count: int, note: str = "") -> None:
        nonlocal done, printed
        done += count
        now = time.perf_counter()
        if bar is not None:
            bar.set_postfix_str(note, refresh=False)
            bar.update(count)
        elif not title:
            return
        elif now - printed > SECONDS_BETWEEN_LINES or (done == total and now - began > 2):
            printed = now
            rate = (done - first) / (now - began)
            log.info(f"{title}: {done:,}/{total:,} {unit}s, {rate:,.1f} a second  {note}".rstrip())

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
