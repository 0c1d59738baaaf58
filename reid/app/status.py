"""What the start page says, in plain words."""

import math
from dataclasses import asdict
from typing import Any

from reid.app import cautions
from reid.app.application import Application
from reid.app.exports import account_at, has_dates
from reid.app.missing import account_of
from reid.app.progress import Progress, read_progress
from reid.app.training import CONSOLE, State
from reid.catalogue import merging, survey
from reid.methods.reliability import LEAST_NAMED
from reid.support.console import counted

TITLES: dict[State, str] = {
    "idle": "No training is under way",
    "preset": "Training waits for your answer",
    "names": "Training waits for your answer",
    "starting": "Training is starting",
    "training": "The model is learning",
    "paused": "Training is paused",
    "finished": "Training has ended",
    "stopped": "Training has stopped",
}
BUTTONS: dict[State, str] = {
    "idle": "Train",
    "paused": "Resume",
    "finished": "Train on",
    "stopped": "Resume",
}


class Status:
    def __init__(self, app: Application) -> None:
        self.app = app

    def now(self) -> dict[str, Any]:
        app, plan, folder = self.app, self.app.plans.now, self.app.training.folder
        # The state is read first, so that the worker is busy with whatever a run's end has brought.
        state, is_busy = app.training.state, app.worker.is_busy
        shows_run = folder is not None and state not in ("starting", "preset", "names")
        progress = read_progress(folder.path) if folder and shows_run else Progress()
        counts, figures = survey.counts(app.catalogue), app.figures()
        snapshot, missing = app.updater.snapshot, app.missing
        analysis = snapshot.analysis if snapshot else None
        of_answers = analysis.answer_warnings if analysis else []
        of_method = analysis.method_warnings if analysis else []
        unseen = []
        if folder and shows_run:
            unseen = cautions.about_run(app.catalogue, folder.run, folder.is_finished)
        return {
            "state": state,
            "title": TITLES[state],
            "detail": self._detail(state, progress, counts.photos > 0),
            "button": _button(state, counts.photos, len(missing)),
            "step": progress.step,
            "steps": progress.steps,
            "busy": is_busy,
            "activity": app.worker.activity,
            "problems": self._problems(state, progress),
            "notes": list(app.notes),
            "warnings": list(dict.fromkeys([*progress.warnings, *of_answers])),
            "technical": list(dict.fromkeys([*progress.found, *progress.technical, *of_method])),
            "cautions": cautions.about_groups(app.catalogue, counts),
            "unseen": unseen,
            "photos": plan.photos or "",
            "folder": str(app.out),
            "preset": plan.preset or "",
            "named": plan.named if plan.asks_about_names else 0,
            "lost": len(missing),
            "missing": account_of(missing.values(), counts.photos),
            "conflicts": len(merging.conflicts(app.catalogue)),
            "counts": asdict(counts),
            "trust": _trust(figures, counts),
            "captures": account_at(app.catalogue, app.catalogue.revision),
            "dated": has_dates(counts),
            "questions": len(app.questions()),
            "unavailable": {
                "check": app.unavailable("check"),
                "review": app.unavailable("review"),
                "who": app.unavailable("who"),
            },
        }

    def _problems(self, state: State, progress: Progress) -> list[str]:
        app, problems = self.app, []
        if state == "stopped":
            problems.append(app.training.problem or progress.error)
        problems += app.worker.problems + app.tables.problems
        return [problem for problem in dict.fromkeys(problems) if problem]

    def _detail(self, state: State, progress: Progress, has_groups: bool) -> str:
        folder = self.app.training.folder
        match state:
            case "training":
                keeps_groups = folder is not None and folder.run.follows_a_finished_run
                return f"{_how_far(progress)} {_outlook(has_groups, keeps_groups)}"
            case "starting":
                return f"It is reading the photos. {'' if has_groups else _outlook(False, False)}"
            case "paused":
                return "Resume goes on from where it was. You can check and edit meanwhile."
            case "finished":
                return "Train on to teach this model all that you have decided and added since."
            case "stopped" if self.app.training.problem or progress.error:
                return "Put right what is said above, and try again. No decision is lost."
            case "stopped":
                console = folder.path / CONSOLE if folder else CONSOLE
                return (
                    "It was ended from outside, or it failed. Resume goes on from its last save. "
                    f"If it stops again, {console} may say why."
                )
            case "idle" if self.app.updater.can_embed:
                return "Train to teach the model all that you have decided and added."
            case "idle":
                return "You can check, edit and export. Adding photos needs a trained model."
        return ""


def _button(state: State, photos: int, missing: int) -> str:
    if state == "stopped" and not photos:
        return "Try again"
    words = BUTTONS.get(state, "")
    if words and 0 < missing < photos:
        return f"{words} without {counted(missing, 'missing photo')}"
    return words


def _how_far(progress: Progress) -> str:
    if not progress.steps:
        return "It is reading the photos."
    words = f"Step {progress.step:,} of {progress.steps:,}"
    if progress.seconds_left is None:
        return f"{words}."
    minutes = max(1, math.ceil(progress.seconds_left / 60))
    return f"{words}, with about {counted(minutes, 'minute')} left."


def _outlook(has_groups: bool, keeps_groups: bool) -> str:
    if not has_groups:
        return "The first groups and questions come once it has looked at every photo."
    if keeps_groups:
        return "The groups stay as they are until it ends. It takes in your decisions as it goes."
    return "After each round it regroups what nobody has confirmed, and takes in your decisions."


def _trust(figures: dict[str, Any], counts: survey.Counts) -> str:
    if not counts.proposed:
        return ""
    if figures.get("estimate"):
        return figures["estimate_note"]
    if figures.get("reliability") != "high":
        advice = "Treat the proposed groups as suggestions until you have looked at them."
        return f"{advice} {figures['estimate_note']}" if figures.get("answers_needed") else advice
    if figures.get("named", 0) >= LEAST_NAMED * figures["images"]:
        return "You have named nearly all photos. The model has proposed places for the rest."
    return (
        "Most proposed groups are probably one individual each. As a test, photos from different "
        "cameras were matched twice, by separate parts of what the model sees, and the matches "
        "agreed with the groups."
    )
