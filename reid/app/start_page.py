"""The start page's addresses."""

import os
from pathlib import Path
from typing import Any

import flask
from flask import request

from reid.app import exports
from reid.app.application import Application
from reid.app.status import Status
from reid.cli.recipes import SUBJECTS
from reid.support.console import counted
from reid.support.errors import one_of, require
from reid.support.typed import typed
from reid.web.rendering import render_page

Json = dict[str, Any]


def blueprint(app: Application) -> flask.Blueprint:
    routes, status = flask.Blueprint("start", __name__), Status(app)

    @routes.get("/")
    def page() -> flask.Response:
        return render_page("start.html", page="start", title="Start", presets=list(SUBJECTS))

    @routes.get("/status")
    def now() -> Json:
        return status.now()

    @routes.post("/training")
    def train() -> Json:
        wish = request.get_json()
        one_of("training", wish, "go", "pause")
        if wish == "go":
            app.training.ask_to_start()
        else:
            app.training.pause()
        return {}

    @routes.post("/preset")
    def preset() -> Json:
        app.choose_preset(typed(str, request.get_json(), "preset"))
        return {}

    @routes.post("/names")
    def names() -> Json:
        app.decide_on_names(typed(bool, request.get_json(), "names"))
        return {}

    @routes.post("/folders")
    def add() -> Json:
        count, dated, note = app.add(_typed_path())
        words = "All of those photos are in the catalogue already."
        if count:
            words = f"Added {counted(count, 'new photo')} for you to check."
        if dated:
            words += f" Took dates for {counted(dated, 'photo')} that had none."
        return {"new": count, "words": f"{words} {note}".strip()}

    @routes.post("/moved")
    def moved() -> Json:
        return {"words": app.find_photos(_typed_path())}

    @routes.post("/answers")
    def answers() -> Json:
        return {"words": app.bring_in(_typed_path())}

    @routes.get("/survey")
    def offer() -> Json:
        return exports.survey_offer(app.catalogue)

    @routes.get(f"/export/<any{exports.DOWNLOADS}:name>")
    def export(name: str) -> flask.Response:
        require(
            app.has_photos, "The first groups are not there yet, so there is nothing to export."
        )
        occasion, ranker = request.args.get("occasion", "day"), app.ranker()
        if name == exports.ARCHIVE:
            upright = ranker.upright if ranker else None
            data = exports.archive(app.catalogue, app.plans.now, app.figures(), upright, occasion)
        elif name == exports.MISSING:
            data = exports.missing_file(app.catalogue)
        else:
            data = exports.survey_file(app.catalogue, name, occasion)
        saving = {"Content-Disposition": f"attachment; filename={name}"}
        return flask.Response(data, 200, saving, "application/octet-stream")

    return routes


def _typed_path() -> Path:
    """Windows puts quotation marks around a path that is copied."""
    text = typed(str, request.get_json(), "The path").strip(' "')
    require(text and "\0" not in text, "Type a path on this computer.")
    return Path(os.path.abspath(os.path.expanduser(text)))
