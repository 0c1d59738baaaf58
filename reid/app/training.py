"""The app's trainings, each in a process of its own, and what app.json keeps of them."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import psutil

from reid.cli.arguments import quote
from reid.constraints.storage import RECORD
from reid.data.listing import format_of
from reid.support.console import MESSAGES_VARIABLE
from reid.support.errors import require
from reid.support.files import read_json, write_json
from reid.support.runs import SUMMARY
from reid.telemetry.journal import METRICS, read_lines

PLAN, MESSAGES = "app.json", "messages.jsonl"
SHORT = ["+experiment=cpu", "train.epochs=10", "train.steps=40"]  # Some minutes on two cores.
# On Windows, SIGTERM kills a process before it can save. Ctrl-Break can be caught, and reaches only
# the training if that has a process group of its own.
SAVE_AND_STOP = getattr(signal, "CTRL_BREAK_EVENT", signal.SIGTERM)
OWN_GROUP = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)


class Training:
    def __init__(self, out: Path, given: dict[str, Any]) -> None:
        """`given` has the command's photos, format, preset, training and hardware."""
        self.out = out
        self.process: subprocess.Popen[bytes] | None = None
        first: dict[str, Any] = {
            "photos": None,
            "preset": None,
            "runs": [],
            "paused": False,
            "pid": 0,
        }
        self.plan: dict[str, Any] = read_json(out / PLAN) if (out / PLAN).exists() else first
        for key in ("photos", "preset"):
            require(
                not (given[key] and self.plan["runs"] and given[key] != self.plan[key]),
                f"{out} was begun with {key}={self.plan[key]}. Leave {key}= out, or choose another "
                "out=DIR. More photos are added on the page.",
            )
        self.plan |= {key: value for key, value in given.items() if value or key not in self.plan}
        require(self.plan["photos"], "photos is missing. Give photos=DIR; --help says more.")
        require(
            self.plan["runs"] or Path(self.plan["photos"]).exists(),
            f"{self.plan['photos']} does not exist. Check photos=.",
        )
        with contextlib.suppress(psutil.Error):  # One that outlived a killed server.
            if f"out={quote(self.run)}" in (orphan := psutil.Process(self.plan["pid"])).cmdline():
                orphan.terminate()
                orphan.wait(60)

    @property
    def run(self) -> Path:
        return self.out / "runs" / str(len(self.plan["runs"]))

    @property
    def finished(self) -> bool:
        return (self.run / SUMMARY).exists()

    @property
    def going(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def start(self, listing: Path | None = None) -> None:
        """Go on with the newest run; or begin another, on a `listing` in place of the photos."""
        plan = self.plan
        if self.going or not plan["preset"]:
            return
        if self.finished or not plan["runs"]:
            root = listing or Path(plan["photos"])
            kind = "csv" if listing else plan["format"] or format_of(root)
            data = [f"+dataset={kind}", f"dataset.root={quote(root)}", f"preset={plan['preset']}"]
            whole = ["dataset.holdout=0", "dataset.track_holdout=0", "eval.initial=false"]
            plan["runs"].append([*data, *whole, *SHORT * plan["small"], *plan["training"]])
        shared = [f"answers={quote(self.out / RECORD)}", "log.table=true", f"out={quote(self.run)}"]
        command = [
            sys.executable,
            "-m",
            "reid.train",
            *plan["runs"][-1],
            *plan["hardware"],
            *shared,
        ]
        self.run.mkdir(parents=True, exist_ok=True)
        (self.run / MESSAGES).unlink(missing_ok=True)
        environment = os.environ | {MESSAGES_VARIABLE: str(self.run / MESSAGES)}
        with (self.run / "console.txt").open("ab") as console:
            self.process = subprocess.Popen(
                command, stdout=console, stderr=console, env=environment, creationflags=OWN_GROUP
            )
        self.note(paused=False, pid=self.process.pid)

    def stop(self, paused: bool) -> None:
        if self.process is not None:
            self.process.send_signal(SAVE_AND_STOP)
            self.process.wait()
        if paused:
            self.note(paused=True)

    def status(self) -> dict[str, Any]:
        messages = read_lines(self.run / MESSAGES) if (self.run / MESSAGES).exists() else []
        found = [m["text"] for m in messages if (m["level"], m["topic"]) == ("INFO", "data")]
        warnings = [m["text"] for m in messages if m["level"] == "WARNING"]
        errors = [m["text"] for m in messages if m["level"] == "ERROR"]
        states = {
            "asking": not self.plan["preset"],
            "training": self.going,
            "finished": self.finished,
        }
        states |= {"paused": self.plan["paused"], "stopped": True}
        state = next(name for name, holds in states.items() if holds)
        records = read_lines(self.run / METRICS) if (self.run / METRICS).exists() else []
        steps, total = (
            [r for r in records if r.get("kind") == "step"][-6:],
            records[0].get("steps", 0) if records else 0,
        )
        left = None
        if len(steps) > 1 and self.going:
            pace = (steps[-1]["time"] - steps[0]["time"]) / max(
                1, steps[-1]["step"] - steps[0]["step"]
            )
            left = pace * (total - steps[-1]["step"])
        return {
            "state": state,
            "step": steps[-1]["step"] if steps else 0,
            "steps": total,
            "seconds_left": left,
            "found": found,
            "training_warnings": warnings,
            "error": errors[-1] if errors else "",
        }

    def note(self, **changes: Any) -> None:
        self.plan |= changes
        write_json(self.out / PLAN, self.plan)
