"""app.json: what the app was asked to do, and which trainings it has begun."""

import dataclasses
import json
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reid.support.errors import UserError
from reid.support.files import write_json
from reid.support.formats import Format
from reid.support.typed import typed

PLAN_FILE = "app.json"


@dataclass(frozen=True, kw_only=True)
class Run:
    """One training. The n-th has the folder runs/n."""

    id: str  # A run that never got anywhere is replaced in its folder, so its number is not enough.
    arguments: list[str]  # Those of reid.train that define it.
    preset: str | None
    training: list[str]  # The user's own arguments when it began.
    is_listed: bool = False  # Whether it reads a list of the catalogue's photos.
    follows_a_finished_run: bool = False
    photos: int | None = None  # How many the catalogue had when it began, if that was noted ...
    left_out: list[int] = field(default_factory=list)  # ... and those of them that were missing.


@dataclass(frozen=True, kw_only=True)
class Plan:
    photos: str | None = None  # The first folder, list or file of boxes.
    format: str | None = None
    # It is passed on as `dataset.recognise`, and is False if a release that knew no other tools'
    # files read the photos.
    recognise: bool = True
    preset: str | None = None
    training: list[str] = field(default_factory=list)
    # What the command last gave. The page may have corrected these two since.
    given_photos: str | None = None
    given_preset: str | None = None
    small: bool = False  # Whether to train briefly, as on a CPU.
    named: int = 0  # How many photos have a name in their list.
    names: bool | None = None  # Whether those names are decisions; None until the user has said.
    seasons: list[str] = field(default_factory=list)  # Added lists whose names await that answer.
    answers: list[str] = field(default_factory=list)  # Files that wait for the first groups.
    runs: list[Run] = field(default_factory=list)
    paused: bool = False
    pid: int = 0  # Of the latest training's process.

    @property
    def asks_about_names(self) -> bool:
        return self.named > 0 and self.names is None


def _version_2(plan: dict[str, Any]) -> None:
    """Version 1 kept each run as its arguments alone."""
    # The hardware is given at each start, and the catalogue shows whether photos were added.
    plan.pop("hardware", None)
    plan.pop("added", None)
    runs: list[dict[str, Any]] = []
    for number, arguments in enumerate(plan.get("runs", []), 1):
        listing = str(Path("runs", str(number - 1), "photos.csv"))
        runs.append(
            {
                "id": str(number),
                "arguments": arguments,
                "preset": plan.get("preset"),
                "training": plan.get("training", []),
                "is_listed": any(listing in argument for argument in arguments),
            }
        )
    plan |= {"runs": runs, "given_photos": plan.get("photos"), "given_preset": plan.get("preset")}
    plan["recognise"] = False


PLAN = Format((_version_2,))


class PlanFile:
    """The plan as it is now. Any thread may change it, and a change counts once it is stored."""

    def __init__(self, out: Path) -> None:
        self.path = out / PLAN_FILE
        self.now = _read(self.path) if self.path.exists() else Plan()
        self._lock = threading.Lock()

    def change(self, **fields: Any) -> None:
        with self._lock:
            plan = dataclasses.replace(self.now, **fields)
            write_json(self.path, {"format_version": PLAN.version, **dataclasses.asdict(plan)})
            self.now = plan


def _read(path: Path) -> Plan:
    try:
        stored = json.loads(path.read_bytes())
        PLAN.upgrade(path, stored.pop("format_version"), stored)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"Cannot read {path}: {error!r}. Restore it, or delete it; the catalogue stays."
        ) from error
    return typed(Plan, stored, path.name)
