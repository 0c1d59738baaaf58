"""How far a run is, from the JSON lines that it writes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reid.telemetry.journal import METRICS, read_lines

MESSAGES = "messages.jsonl"
PACE_LINES = 6  # The time left goes by so many of the latest lines. Chosen by hand.


@dataclass(frozen=True)
class Progress:
    step: int = 0
    steps: int = 0  # 0 until the run has read its photos.
    seconds_left: float | None = None
    found: list[str] = field(default_factory=list)  # What it says of the photos ...
    warnings: list[str] = field(default_factory=list)  # ... and what looks wrong about them.
    technical: list[str] = field(default_factory=list)  # Its warnings about itself.
    error: str = ""


def read_progress(run: Path) -> Progress:
    messages, records = read_lines(run / MESSAGES), read_lines(run / METRICS)
    found = [m["text"] for m in messages if (m["level"], m["topic"]) == ("INFO", "data")]
    warned = [message for message in messages if message["level"] == "WARNING"]
    errors = [message["text"] for message in messages if message["level"] == "ERROR"]
    total = next((record["steps"] for record in records if record.get("kind") == "schedule"), 0)
    latest = [record for record in records if record.get("kind") == "step"][-PACE_LINES:]
    return Progress(
        step=latest[-1]["step"] if latest else 0,
        steps=total,
        seconds_left=_seconds_left(latest, total),
        found=found,
        warnings=list(dict.fromkeys(m["text"] for m in warned if m["topic"] == "data")),
        technical=list(dict.fromkeys(m["text"] for m in warned if m["topic"] != "data")),
        error=errors[-1] if errors else "",
    )


def _seconds_left(latest: list[dict[str, Any]], total: int) -> float | None:
    if len(latest) < 2:
        return None
    first, last = latest[0], latest[-1]
    seconds_per_step = (last["time"] - first["time"]) / max(1, last["step"] - first["step"])
    return seconds_per_step * (total - last["step"])
