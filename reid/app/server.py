"""The app's addresses. All lie under a secret token, and are served to this computer alone."""

import base64
import dataclasses
import secrets
import shutil
import signal
import tempfile
import threading
import webbrowser
from pathlib import Path
from typing import Any

import flask
from flask import request
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from reid.app.desk import Desk, View, copied
from reid.app.lookup import candidates
from reid.app.training import Training
from reid.catalogue.record import answer_key
from reid.cli.options import CommandOptions
from reid.cli.recipes import SUBJECTS
from reid.cluster.outputs import write_survey
from reid.constraints.answers import Answer, Saved, Shown
from reid.constraints.edits import take_page
from reid.pages.catalogue import PAGE, headline, state_of, write_catalogue
from reid.pages.html import render
from reid.pages.pictures import pictures_of
from reid.support.console import log
from reid.support.errors import UserError, one_of, require, within
from reid.support.files import holding
from reid.support.sheets import write_csv
from reid.support.typed import typed

MAX_UPLOAD = 50 << 20
SMALL, FULL = 160, 8192  # The most height of a picture.


@dataclasses.dataclass(frozen=True, kw_only=True)
class AppOptions(CommandOptions):
    """conf/app.yaml explains each."""

    photos: Path | None
    format: str | None
    preset: str | None
    port: int
    browser: bool
    training: list[str]

    def __post_init__(self) -> None:
        super().__post_init__()
        within("port", self.port, 0, 65535)
        if self.preset:
            one_of("preset", self.preset, *SUBJECTS)


def serve(options: AppOptions) -> None:
    out, port = options.out.absolute(), options.port
    with options.hardware() as device, holding(out, "running the app"):
        given = {
            "photos": options.photos and str(options.photos.absolute()),
            "format": options.format,
            "preset": options.preset,
            "small": device.type != "cuda",
            "training": options.training,
            "hardware": [f"device={options.device}", f"threads={options.threads or 'null'}"],
        }
        training, token = Training(out, given), secrets.token_urlsafe(18)
        desk = Desk(out, training, device)
        app = create_app(desk, token)
        try:
            server: Any = create_server(
                app, host="127.0.0.1", port=port, threads=8, max_request_body_size=2 * MAX_UPLOAD
            )
        except OSError as error:
            raise UserError(
                f"port={port} cannot be used: {error.strerror}. Leave it out."
            ) from error
        app.config["HOSTS"] = [
            f"{host}:{server.effective_port}" for host in ("127.0.0.1", "localhost")
        ]
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        worker = threading.Thread(target=desk.work, name="reid-groups")
        try:
            worker.start()
            if not (training.finished or training.plan["paused"]):
                training.start()
            log.info(
                f"Open http://{app.config['HOSTS'][0]}/{token}/ and press Ctrl-C here to stop."
            )
            if options.browser:
                webbrowser.open(f"http://{app.config['HOSTS'][0]}/{token}/")
            server.run()
        finally:
            desk.close()
            training.stop(paused=False)
            worker.join()


def create_app(desk: Desk, token: str) -> flask.Flask:
    app, routes = flask.Flask(__name__, static_folder=None), flask.Blueprint("reid", __name__)
    app.config |= {"MAX_CONTENT_LENGTH": MAX_UPLOAD, "HOSTS": []}

    @app.before_request
    def let_no_one_else_in() -> None:
        origin, own = request.headers.get("Origin"), f"http://{request.host}"
        known = secrets.compare_digest(request.path.split("/")[1].encode(), token.encode())
        if not (known and request.host in app.config["HOSTS"] and origin in (None, own)):
            flask.abort(403, "Open the whole address that the command printed.")

    @app.after_request
    def keep_the_token_here(response: flask.Response) -> flask.Response:
        response.headers.update({"Referrer-Policy": "same-origin", "X-Frame-Options": "DENY"})
        return response

    @app.errorhandler(HTTPException)
    @app.errorhandler(UserError)
    @app.errorhandler(OSError)
    def in_words(error: Exception) -> tuple[dict[str, str], int]:
        status = getattr(error, "code", 400)
        words = f"That is over the limit of {MAX_UPLOAD >> 20} MB." if status == 413 else str(error)
        return {"error": words}, status

    _add_pages(routes, desk)
    _add_actions(routes, desk)
    app.register_blueprint(routes, url_prefix=f"/{token}")
    return app


def _view(desk: Desk) -> View:
    require(desk.view, "The first groups are not there yet. Go back to the start page.")
    assert desk.view is not None
    return desk.view


def _add_pages(routes: flask.Blueprint, desk: Desk) -> None:
    def page(template: str, title: str, lead: str, state: dict[str, Any]) -> str:
        state = state | {"app": True, "round": desk.rounds}
        return render(template, title=title, lead=lead, state=state, pictures=[])

    @routes.get("/")
    def start() -> str:
        state = {"key": "start", "presets": list(SUBJECTS), "most": MAX_UPLOAD, "photos": {}}
        return page("start.html", "Your photos", desk.training.plan["photos"], state)

    @routes.get("/status")
    def status() -> dict[str, Any]:
        view, found = desk.view, {"problem": desk.problem, "busy": desk.busy, "round": desk.rounds}
        if view:
            found |= {"headline": headline(view.summary)}
            found |= {
                key: view.summary[key] for key in ("reliability", "reliability_reasons", "warnings")
            }
        return desk.training.status() | found

    @routes.get("/review")
    def review() -> Any:
        if not desk.view:
            return flask.redirect("./")
        catalogue = desk.catalogue
        done = {frozenset(one[:2]) for one in catalogue.answers("waiting")}
        shown = [one for one in desk.view.questions if frozenset(one["row"][:2]) not in done]
        photos = {
            at: {"path": catalogue.photos[at].path}
            for one in shown
            for side in one["sides"]
            for at in side
        }
        state = {"key": secrets.token_hex(8), "questions": shown, "photos": photos}
        return page("review.html", "Same individual?", "Judge the two large pictures.", state)

    @routes.get("/catalogue")
    def catalogue() -> Any:
        if not (view := desk.view):
            return flask.redirect("./")
        state = state_of(desk.catalogue, view.summary, view.alike, view.tracking)
        return page(PAGE, "Catalogue", "Every change is saved at once.", state | {"earlier": []})

    @routes.get("/photos/<int:number>")
    @routes.get("/photos/<int:number>/<any(full):full>")
    def photo(number: int, full: str = "") -> flask.Response:
        paths = [one.path for one in desk.catalogue.photos[number : number + 1]]
        found = [
            p["data"] for p in pictures_of(paths, FULL if full else SMALL).values() if p["data"]
        ]
        data = base64.b64decode(found[0]) if found else flask.abort(404)
        return flask.Response(data, 200, {"Cache-Control": "private, max-age=3600"}, "image/jpeg")

    @routes.get("/export/<any('sightings.csv', 'captures.csv', 'catalogue.zip'):name>")
    def export(name: str) -> flask.Response:
        view, record = _view(desk), copied(desk.catalogue)
        one_of("occasion", occasion := request.args.get("occasion", "day"), "day", "month", "year")
        with tempfile.TemporaryDirectory() as scratch:
            write_survey(folder := Path(scratch, "catalogue"), record, occasion)
            if name == "catalogue.zip":
                placing = dataclasses.replace(view.making.placing, catalogue=record)
                making = dataclasses.replace(view.making, placing=placing)
                making.write(folder, occasion)
                summary = view.summary | making.figures()
                write_catalogue(
                    folder,
                    record,
                    placing.photos,
                    making.images,
                    placing.graph,
                    summary,
                    view.upright,
                )
                shutil.move(shutil.make_archive(f"{scratch}/all", "zip", folder), folder / name)
            saving = {"Content-Disposition": f"attachment; filename={name}"}
            return flask.Response(
                (folder / name).read_bytes(), 200, saving, "application/octet-stream"
            )


def _add_actions(routes: flask.Blueprint, desk: Desk) -> None:
    def own_photos(paths: set[str]) -> None:
        """So that no request can bring another file into the record, from where it is served."""
        known = {photo.path for photo in desk.catalogue.photos}
        require(paths <= known, "This page names photos that the record lacks. Reload it.")

    @routes.post("/answers")
    def answer() -> dict[str, Any]:
        given = Answer(*typed(list[str], request.get_json(), "The answer")[:6])
        one_of("answer", given.answer, "same", "different", "unsure")
        own_photos({given.a, given.b})
        desk.change(lambda record: record.note("waiting", given, answer_key(given)))
        return {}

    @routes.post("/edits")
    def edit() -> dict[str, Any]:
        *lines, end = request.get_json()
        rows = [
            Shown(
                str(path), str(content), int(number), str(name), str(by), int(was), word == "edited"
            )
            for path, _, word, name, content, _, number, by, was, _ in lines
        ]
        own_photos({row.path for row in rows if row.path or row.content})
        _, lineage, page, count = end[9].split("/")
        saved = Saved(lineage, int(end[6]), page, int(count), rows)
        desk.change(lambda record: take_page(record, saved, [], "This page"))
        return {}

    @routes.post("/training")
    def train() -> dict[str, Any]:
        training, wish, listing = desk.training, request.get_json(), None
        if wish == "pause":
            training.stop(paused=True)
            return {}
        if not training.plan["preset"]:
            one_of("preset", wish, *SUBJECTS)
            training.plan["preset"] = wish
        if training.finished and (training.plan.get("added")):
            photos = [
                photo
                for photo in desk.catalogue.photos
                if Path(photo.path.partition("#")[0]).exists()
            ]
            listing = training.run / "photos.csv"
            write_csv(listing, ["path", "camera"], [(p.path, p.camera) for p in photos])
        training.start(listing)
        return {}

    @routes.post("/folders")
    def add() -> dict[str, Any]:
        folder = typed(str, request.get_json(), "The folder").strip(' "')
        require(folder, "Type the path of a folder on this computer.")
        count = desk.add(Path(folder))
        desk.training.note(added=True)
        return {"new": count}

    @routes.post("/who")
    def who() -> dict[str, Any]:
        return candidates(request.get_data(), desk.catalogue, desk.encoder(), _view(desk).upright)
