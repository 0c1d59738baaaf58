"""The app's addresses, but for the Start page's. Each is a thin call into the catalogue.

All pages lie side by side, so they reach each other by relative addresses under any prefix.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

import flask
import numpy as np
from flask import request

from reid.catalogue import admission, events, log, merging
from reid.catalogue.events import Edit, Refused
from reid.catalogue.questions import Question
from reid.catalogue.ranking import Ranker
from reid.catalogue.record import Catalogue, Photo
from reid.catalogue.sides import all_sides, set_side
from reid.data.records import Source
from reid.data.store import stamp_of
from reid.pages.pictures import rings_of
from reid.support.errors import UserError, one_of, require
from reid.support.typed import typed
from reid.web import pieces, views
from reid.web.jpegs import HEIGHTS, jpeg_of
from reid.web.listing import Lister, Query
from reid.web.rendering import CONTENT_POLICY, STATIC, TITLES, render_page
from reid.web.replaced import note_replaced
from reid.web.views import Json

REMEMBERED_UPLOADS = 50  # Chosen by hand. An older one has to be dropped on the page again.
_LARGEST_ID = 2**53  # The largest whole number that a page can hold.
# Windows may take these from its registry, where scripts are often "text/plain".
_MEDIA_TYPES = {"js": "text/javascript", "css": "text/css"}


@dataclass(frozen=True)
class Upload:
    """A photo that somebody asks about."""

    token: str
    path: str  # Of the saved bytes.
    feature: np.ndarray
    photo: int | None  # Its id, if it is catalogued already.
    ranker: Ranker  # Of the model that made its feature, though the catalogue's may change.


class Host(Protocol):
    """What the pages need of the running app."""

    @property
    def catalogue(self) -> Catalogue: ...

    def ranker(self) -> Ranker | None:
        """None until there are features."""

    def questions(self) -> list[Question]:
        """With photo ids in place of rows."""

    def unavailable(self, page: Literal["review", "check", "who"]) -> str:
        """Why a page cannot work yet, in plain words; empty if it can."""

    def identify(self, data: bytes, name: str) -> Upload:
        """Embed an uploaded photo with the catalogue's own model."""

    def keep(self, token: str) -> int:
        """Add an upload to the catalogue, and return its photo's id."""


def blueprint(host: Host) -> flask.Blueprint:
    routes = flask.Blueprint("web", __name__)

    @routes.errorhandler(UserError)
    def in_words(error: UserError) -> tuple[Json, int]:
        return {"error": str(error)}, 409 if isinstance(error, Refused) else 400

    @routes.after_request
    def with_policy(response: flask.Response) -> flask.Response:
        response.headers["Content-Security-Policy"] = CONTENT_POLICY
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    lister, uploads = Lister(), _Uploads()
    _add_pages(routes, lister)
    _add_pictures(routes, host, uploads)
    _add_reads(routes, host, lister)
    _add_actions(routes, host)
    _add_who(routes, host, uploads)
    return routes


class _Uploads:
    """The latest uploads, by token."""

    def __init__(self) -> None:
        self._known: dict[str, Upload] = {}
        self._lock = threading.Lock()

    def remember(self, upload: Upload) -> None:
        with self._lock:
            self._known.pop(upload.token, None)
            self._known[upload.token] = upload
            if len(self._known) > REMEMBERED_UPLOADS:
                del self._known[next(iter(self._known))]

    def __getitem__(self, token: str) -> Upload:
        if upload := self._known.get(token):
            return upload
        raise UserError("The app no longer has that photo. Choose it again.")


def _number(name: str) -> int | None:
    """A whole number in the request's address, if it is there."""
    text = request.args.get(name, "")
    is_number = text.isdecimal() and len(text) < len(str(_LARGEST_ID))
    require(is_number or not text, f"{name}={text} must be a whole number.")
    return int(text) if text else None


def _photo(catalogue: Catalogue, id: int | None) -> Photo:
    found = catalogue.photos("id = ?", id) if id is not None and id < _LARGEST_ID else []
    return found[0] if found else flask.abort(404, "The catalogue has no such photo.")


def _add_pages(routes: flask.Blueprint, lister: Lister) -> None:
    @routes.get(f"/<any({', '.join(TITLES)}):name>")
    def page(name: str) -> flask.Response:
        lister.forget_files()  # They may have been renamed since the last visit.
        return render_page(f"{name}.html", page=name, title=TITLES[name])

    @routes.get("/static/<name>")
    def static_file(name: str) -> flask.Response:
        media_type = _MEDIA_TYPES.get(name.rpartition(".")[2]) or flask.abort(404)
        return flask.send_from_directory(STATIC, name, mimetype=media_type)


def _add_pictures(routes: flask.Blueprint, host: Host, uploads: _Uploads) -> None:
    def picture(version: str, jpeg: Callable[[], bytes | None]) -> flask.Response:
        """The browser asks again each time, since the file may be replaced at any moment."""
        if request.if_none_match.contains(version):
            response = flask.Response(status=304)
        else:
            data = jpeg() or flask.abort(404, "Its file is gone, or now holds another picture.")
            response = flask.Response(data, mimetype="image/jpeg")
        response.set_etag(version)
        response.headers["Cache-Control"] = "private, no-cache"
        return response

    @routes.get("/pictures/<int:id>/<any(small, large):size>")
    def photo(id: int, size: str) -> flask.Response:
        found = _photo(host.catalogue, id)

        def own_jpeg() -> bytes | None:
            note_replaced(host.catalogue, [found])
            now = host.catalogue.photo(id)
            return None if now.missing else jpeg_of(now.path, HEIGHTS[size])

        # With the file's size and date in the version, an unchanged file is not read again.
        stamp = stamp_of(Source.parse(found.path).path)
        return picture(events.id_from(found.path, found.content, stamp), own_jpeg)

    @routes.get("/uploads/<token>/<any(small, large):size>")
    def upload(token: str, size: str) -> flask.Response:
        path = uploads[token].path
        return picture(events.id_from(token), lambda: jpeg_of(path, HEIGHTS[size]))

    @routes.get("/api/rings")
    def rings() -> Json:
        """Where the marks are that photo `b` shares with photo `a`, or with an `upload`."""
        token = request.args.get("upload")
        ranker = uploads[token].ranker if token else host.ranker()
        photos = [_photo(host.catalogue, _number(side)) for side in ("b" if token else "ab")]
        if ranker is None or any(photo.missing for photo in photos):
            return {"rings": [[], []]}
        first = uploads[token].path if token else photos[0].path
        return {"rings": rings_of([(first, photos[-1].path)], ranker.upright)[0]}


def _add_reads(routes: flask.Blueprint, host: Host, lister: Lister) -> None:
    @routes.get("/api/state")
    def state() -> Json:
        return views.state(host.catalogue)

    @routes.get("/api/groups")
    def groups() -> Json:
        return lister.listing(host.catalogue, Query.from_address(request.args))

    @routes.get("/api/tracks")
    def tracks() -> Json:
        return pieces.tracking(host.catalogue)

    @routes.get("/api/individual")
    def individual() -> Json:
        count = _number("count") or views.INDIVIDUAL_PHOTOS
        return views.individual(host.catalogue, request.args.get("id", ""), count)

    @routes.get("/api/duplicates")
    def duplicates() -> Json:
        ranker = host.ranker()
        found = ranker.for_group(request.args.get("id", "")) if ranker else []
        return {"candidates": views.candidates(host.catalogue, found)}

    @routes.get("/api/check")
    def check() -> Json:
        """The photo `at` if it is still unconfirmed, or else the next one in the queue."""
        if reason := host.unavailable("check"):
            return {"unavailable": reason}
        photo = views.next_to_check(host.catalogue, _number("at"), skip="skip" in request.args)
        ranker = host.ranker()
        found = ranker.for_photo(photo.id) if photo and ranker else []
        return views.comparison(host.catalogue, photo, found)

    @routes.get("/api/review")
    def review() -> Json:
        reason = host.unavailable("review")
        questions = views.questions(host.catalogue, [] if reason else host.questions())
        return {"questions": questions, "unavailable": reason}

    @routes.get("/api/conflicts")
    def conflicts() -> Json:
        return {"conflicts": views.conflicts(host.catalogue)}


def _body() -> Any:
    return request.get_json(silent=True)


def _add_actions(routes: flask.Blueprint, host: Host) -> None:
    @routes.post("/api/events")
    def submit() -> Json:
        return {"words": admission.submit(host.catalogue, events.from_plain(_body()))}

    @routes.post("/api/conflicts")
    def settle() -> Json:
        choice = typed(_Choice, _body(), "choice")
        one_of("take", choice.take, "ours", "theirs")
        with host.catalogue.transaction():
            for conflict in merging.conflicts(host.catalogue):
                if conflict.event.id == choice.id and views.version_of(conflict) != choice.seen:
                    raise Refused("That conflict has changed since it was shown.")
            merging.settle(host.catalogue, choice.id, take_theirs=choice.take == "theirs")
        return {}


@dataclass(frozen=True)
class _Choice:
    id: str
    seen: str  # The conflict's version, as it was shown.
    take: str


def _add_who(routes: flask.Blueprint, host: Host, uploads: _Uploads) -> None:
    @routes.get("/api/who")
    def readiness() -> Json:
        return {"unavailable": host.unavailable("who"), "sides": all_sides(host.catalogue)}

    @routes.post("/api/who")
    def identify() -> Json:
        reason = host.unavailable("who")
        require(not reason, reason)
        upload = host.identify(request.get_data(), request.args.get("name", ""))
        uploads.remember(upload)
        return {"token": upload.token}

    @routes.get("/api/who/<token>")
    def ranking(token: str) -> Json:
        upload = uploads[token]
        photo = None if upload.photo is None else host.catalogue.photo(upload.photo)
        side = photo.side if photo else _side(host.catalogue)
        found = upload.ranker.for_image(upload.path, upload.feature, side=side)
        return views.comparison(host.catalogue, photo, found)

    @routes.post("/api/who/<token>")
    def decide(token: str) -> Json:
        """Add the upload and place it. The edit comes without it, since it has no id yet."""
        edit = events.from_plain(_body())
        if not isinstance(edit, Edit):
            raise UserError("Only an edit can place a photo.")
        if done := log.entry(host.catalogue, edit.id):
            return {"words": done.words}
        upload, side = uploads[token], _side(host.catalogue)
        admission.require_as_seen(host.catalogue, edit)  # So that a refusal adds no photo.
        photo = host.keep(token)
        uploads.remember(replace(upload, photo=photo))
        return {"words": _place_new_photo(host.catalogue, photo, side, edit)}

    @routes.post("/api/who/<token>/side")
    def correct_side(token: str) -> Json:
        """Give another side, or none, to an upload that the catalogue has."""
        photo = _photo(host.catalogue, uploads[token].photo)
        set_side(host.catalogue, photo.id, _side(host.catalogue))
        return {}


def _side(catalogue: Catalogue) -> str:
    """The side that the person says an upload shows, if they do."""
    side = request.args.get("side", "")
    if side:
        one_of("side", side, *all_sides(catalogue))
    return side


def _place_new_photo(catalogue: Catalogue, id: int, side: str, edit: Edit) -> str:
    with catalogue.transaction():
        photo = catalogue.photo(id)
        if photo.decided:
            raise Refused("Somebody has placed this photo since it was shown.")
        if side:
            set_side(catalogue, id, side)
        try:
            return admission.submit(catalogue, replace(edit, photos=[photo.seen(), *edit.photos]))
        except Refused as refusal:  # Adding takes a moment, in which somebody may have edited.
            raise Refused(f"{refusal} The photo was added, and waits for you.") from refusal
