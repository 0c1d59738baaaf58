"""The tables in the app's folder. They follow the catalogue, and its sheet can be typed into."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from reid.app.exports import summary_of
from reid.app.sources import has_photos
from reid.app.worker import in_words
from reid.catalogue.record import Catalogue
from reid.catalogue.sheet import SHEET, take_sheet, write_sheet
from reid.catalogue.survey import write_survey
from reid.support.console import log
from reid.support.errors import UserError, require
from reid.support.files import atomic, write_json
from reid.support.runs import SUMMARY

# These were chosen by hand.
SECONDS_OF_QUIET = 1.5  # The tables are written once nothing has changed for so long ...
LONGEST_DELAY = 60  # ... or after so many seconds, if the changes never stop.
# LibreOffice and Excel put these beside a file that they have open.
_LOCK_FILES = (f".~lock.{SHEET}#", f"~${SHEET}")

Stamp = tuple[int, int, int] | None


class Tables:
    """It has a thread of its own, so that the tables do not wait for a regrouping."""

    def __init__(
        self, out: Path, catalogue: Catalogue, figures: Callable[[], dict[str, Any]]
    ) -> None:
        self.out, self.catalogue, self.figures = out, catalogue, figures
        self.problems: list[str] = []
        self._sheet_taken: Stamp = None  # The sheet as it was last taken or written.
        self._sheet_revision: int | None = None  # What the sheet shows ...
        self._survey_state: object = None  # ... and what the other files do.
        self._mistake: tuple[Stamp, str] | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._work, name="reid-app-tables")

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        if self._thread.is_alive():
            self._thread.join()
            self.bring_up_to_date()

    def _work(self) -> None:
        before, last_written = None, time.monotonic()
        while not self._closed.wait(SECONDS_OF_QUIET):
            try:
                now = self.catalogue.revision, self._stamp()
            except (UserError, OSError):
                continue
            if now == before or time.monotonic() > last_written + LONGEST_DELAY:
                self.bring_up_to_date()
                last_written = time.monotonic()
            before = now

    def bring_up_to_date(self) -> None:
        """Take what was typed, and write whatever is out of date."""
        with self._lock:
            problems = []
            for step in (self._take_sheet, self._write_sheet, self._write_survey):
                try:
                    if has_photos(self.catalogue):
                        step()
                except Exception as error:
                    is_new = in_words(error) not in self.problems
                    if is_new and not isinstance(error, UserError | OSError):
                        log.exception(f"The tables could not be written: {error!r}")
                    problems.append(in_words(error))
            self.problems = problems

    def _stamp(self) -> Stamp:
        try:
            status = (self.out / SHEET).stat()
        except FileNotFoundError:
            return None
        return status.st_mtime_ns, status.st_size, status.st_ino

    def _take_sheet(self) -> None:
        stamp = self._stamp()
        if stamp is None:  # There is nothing to lose, and it must be written again.
            self._sheet_taken = self._sheet_revision = None
        if stamp == self._sheet_taken:
            return
        # Reading a large sheet holds up edits, so a mistake is not looked for again and again.
        if self._mistake is None or self._mistake[0] != stamp:
            try:
                take_sheet(self.catalogue, self.out / SHEET)
            except UserError as error:
                self._mistake = stamp, str(error)
            else:
                self._sheet_taken, self._mistake = stamp, None
                return
        raise UserError(
            f"Nothing that was typed into {SHEET} has been taken, and the file is left as it is "
            f"until it is corrected or deleted. {self._mistake[1]}"
        )

    def _write_sheet(self) -> None:
        revision = self.catalogue.revision
        if revision == self._sheet_revision or self._stamp() != self._sheet_taken:
            return
        for name in _LOCK_FILES:
            require(
                not (self.out / name).exists(),
                f"{SHEET} is open in a spreadsheet, so it does not show the latest changes. What "
                f"you save there is still taken. Close it; if it is closed, delete {name}.",
            )
        with atomic(self.out / SHEET) as scratch:
            write_sheet(self.catalogue, scratch)
            written = scratch.stat()
            require(self._stamp() == self._sheet_taken, f"{SHEET} has just been saved.")
        self._sheet_taken = written.st_mtime_ns, written.st_size, written.st_ino
        self._sheet_revision = revision

    def _write_survey(self) -> None:
        figures = self.figures()
        state = self.catalogue.revision, figures
        if state != self._survey_state:
            write_json(self.out / SUMMARY, summary_of(self.catalogue, figures, "day"))
            write_survey(self.catalogue, self.out, "day")
            self._survey_state = state
