"""A run's logs, a JSON object to a line: metrics.jsonl and spans.jsonl."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from reid.support.errors import UserError
from reid.support.files import to_json, write_json
from reid.support.formats import RECORDS
from reid.support.runs import SUMMARY
from reid.telemetry.timeline import REFRESH, TRAINING, WRITER, Span
from reid.telemetry.trackers import Trackers

METRICS = "metrics.jsonl"
SPANS = "spans.jsonl"


class Journal:
    """Writes the logs. With no folder, as on every rank but the first, it writes nothing."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._trackers: Trackers | None = None

    def track(self, names: list[str], settings: Mapping[str, Any]) -> None:
        """Give these trackers the settings, and from now on every number that is recorded."""
        if self.folder and names:
            self._trackers = Trackers(self.folder, names, settings)

    def record(self, kind: str, step: int, seconds: float, values: Mapping[str, Any]) -> None:
        self._append(METRICS, {"kind": kind, "step": step, "time": round(seconds, 3), **values})
        if self._trackers:
            numbers = {
                f"{kind}/{name}": value
                for name, value in values.items()
                if isinstance(value, int | float)
            }
            self._trackers.log(numbers, step)

    def add_spans(self, spans: list[Span]) -> None:
        if spans:
            rows = [(s.lane, s.name, round(s.start, 6), round(s.seconds, 6)) for s in spans]
            self._append(SPANS, {"spans": rows})

    def lengths(self) -> dict[str, int]:
        """Each log's size in bytes. A checkpoint keeps these, for `rewind`."""
        paths = [self.folder / name for name in (METRICS, SPANS)] if self.folder else []
        return {path.name: path.stat().st_size for path in paths if path.exists()}

    def rewind(self, lengths: Mapping[str, int]) -> None:
        """Drop what was logged after a checkpoint, since those steps will run again."""
        for name, length in self.lengths().items():
            assert self.folder
            with (self.folder / name).open("r+b") as file:
                file.truncate(min(length, lengths.get(name, 0)))

    def close(self) -> None:
        if self.folder and self._trackers:
            self._trackers.close(finished=(self.folder / SUMMARY).exists())

    def _append(self, name: str, record: Mapping[str, Any]) -> None:
        if self.folder:
            try:
                with (self.folder / name).open("a", encoding="utf-8") as file:
                    file.write(to_json(record) + "\n")
            except OSError as error:
                raise UserError(
                    f"Cannot write {self.folder / name}: {error.strerror}. "
                    f"Free some space, then go on with resume={self.folder}."
                ) from error


def read_lines(path: Path) -> list[dict[str, Any]]:
    """The whole records of a log. A crash may have cut a line short."""
    if not path.exists():
        return []
    records = []
    for line in path.read_bytes().splitlines():
        try:
            record = json.loads(line)
        except ValueError:
            continue
        if isinstance(record, dict):
            RECORDS.upgrade(path, record.get("format_version"), record)
            records.append(record)
    return records


def read_spans(folder: Path) -> list[Span]:
    return [Span(*row) for record in read_lines(folder / SPANS) for row in record["spans"]]


def write_trace(path: Path, spans: Iterable[Span]) -> None:
    """Write Chrome's trace format, which Perfetto opens. Each lane is shown as a thread."""
    thread_ids = {TRAINING: 1, REFRESH: 2, WRITER: 3}
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": thread_id, "args": {"name": lane}}
        for lane, thread_id in thread_ids.items()
    ]
    for lane, name, start, seconds in spans:
        # In microseconds. One is taken off, so that rounding does not run a span into the next.
        times = {"ts": round(start * 1e6), "dur": max(0, round(seconds * 1e6) - 1)}
        events.append({"ph": "X", "name": name, "pid": 1, "tid": thread_ids[lane], **times})
    write_json(path, {"traceEvents": events}, indent=None)
