"""Starting and stopping the app's training, which is a process of its own."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Literal

import psutil

from reid.app import runs, sources
from reid.app.plan import PlanFile
from reid.app.progress import MESSAGES
from reid.app.worker import in_words
from reid.catalogue.database import FILE_NAME
from reid.catalogue.record import Catalogue
from reid.cli.arguments import quote
from reid.support.console import MESSAGES_VARIABLE
from reid.support.errors import UserError

State = Literal["idle", "preset", "names", "starting", "training", "paused", "finished", "stopped"]

# On Windows, SIGTERM kills a process before it can save. Ctrl-Break can be caught, and reaches only
# the training if that has a process group of its own.
SAVE_AND_STOP = getattr(signal, "CTRL_BREAK_EVENT", signal.SIGTERM)
OWN_GROUP = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
CONSOLE = "console.txt"  # In a run's folder: all that it printed.
SECONDS_TO_SAVE = 60  # For a training that outlived a killed app. Chosen by hand.


class Training:
    """Any thread may ask for training, or stop it. The worker starts it, which can take a while."""

    def __init__(
        self, out: Path, plans: PlanFile, catalogue: Catalogue, hardware: list[str]
    ) -> None:
        self.out, self.plans, self.catalogue, self.hardware = out, plans, catalogue, hardware
        self.is_wanted = False  # Whether it is to start as soon as it can.
        self.problem = ""  # Why it could not start.
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    @property
    def folder(self) -> runs.RunFolder | None:
        """Of the newest run."""
        return next(iter(runs.newest_first(self.plans.now, self.out)), None)

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def state(self) -> State:
        plan, is_wanted = self.plans.now, self.is_wanted
        if self.is_running:
            return "training"
        if is_wanted:
            return self._question() or "starting"
        folder = self.folder
        if self.problem:
            return "stopped"
        if folder is None or not folder.path.exists():
            return "idle" if sources.has_photos(self.catalogue) else "paused"
        if folder.is_finished:
            return "finished"
        return "paused" if plan.paused else "stopped"

    def _question(self) -> Literal["preset", "names"] | None:
        """What the user must say before it can start."""
        plan = self.plans.now
        if not plan.preset:
            return "preset"
        return "names" if plan.asks_about_names else None

    def go_on_as_before(self) -> None:
        """At the app's start: train if that was under way, or if the preset has been corrected."""
        self._stop_orphan()
        plan, folder = self.plans.now, self.folder
        if folder is None:
            self.is_wanted = bool(plan.photos) and not plan.paused
        elif folder.run.preset != plan.preset:
            self.ask_to_start()
        elif not folder.is_finished and not plan.paused:
            self.is_wanted = folder.path.exists() or not sources.has_photos(self.catalogue)

    def _stop_orphan(self) -> None:
        """End a training that has outlived a killed app."""
        if self.folder is None or not self.plans.now.pid:
            return
        with contextlib.suppress(psutil.Error):
            orphan = psutil.Process(self.plans.now.pid)
            if f"out={quote(self.folder.path)}" in orphan.cmdline():
                orphan.terminate()
                orphan.wait(SECONDS_TO_SAVE)

    def ask_to_start(self) -> None:
        with self._lock:
            if not self.is_running:
                self.plans.change(paused=False)
                self.is_wanted, self.problem = True, ""

    def pause(self) -> None:
        self.plans.change(paused=True)
        self.stop()

    def stop(self) -> None:
        """Let it save a checkpoint, and wait for its end."""
        with self._lock:
            self.is_wanted, process = False, self._process
        if process is not None and process.poll() is None:
            process.send_signal(SAVE_AND_STOP)
            process.wait()

    def start_if_wanted(self) -> None:
        if self.state != "starting":
            return
        try:
            self._look_for_names()
            if not self._question():
                self._start()
        except Exception as error:
            self.problem, self.is_wanted = in_words(error), False
            if not isinstance(error, UserError | OSError):
                raise

    def _look_for_names(self) -> None:
        plan = self.plans.now
        if not sources.has_photos(self.catalogue) and not sources.settings_for(plan).train.labels:
            self.plans.change(named=sources.first_season(plan).named)

    def _start(self) -> None:
        """Go on with the newest run if that can be done, and else begin another."""
        plan, folder = self.plans.now, self.folder
        arguments = runs.arguments_to_resume(plan, folder, self.catalogue) if folder else None
        if arguments is None:
            self.plans.change(runs=runs.with_new_run(plan, self.out, self.catalogue))
            folder, arguments = self.folder, self.plans.now.runs[-1].arguments
        assert folder is not None
        folder.path.mkdir(parents=True, exist_ok=True)
        (folder.path / MESSAGES).unlink(missing_ok=True)
        answers = f"answers={quote(self.out / FILE_NAME)}"
        shared = [*self.hardware, answers, "log.table=true", f"out={quote(folder.path)}"]
        with self._lock:
            # The user may have paused it meanwhile, or have chosen another preset or other photos.
            now = self.plans.now
            if self.is_wanted and (now.preset, now.photos) == (plan.preset, plan.photos):
                self._process = start_process([*arguments, *shared], folder.path)
                self.is_wanted = False
                self.plans.change(pid=self._process.pid)


def start_process(arguments: list[str], run: Path) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "reid.train", *arguments]
    environment = os.environ | {MESSAGES_VARIABLE: str(run / MESSAGES)}
    with (run / CONSOLE).open("ab") as console:
        return subprocess.Popen(
            command, stdout=console, stderr=console, env=environment, creationflags=OWN_GROUP
        )
