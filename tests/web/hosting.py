"""A small catalogue with real files, a plain host for it, and a server that can go away."""

import threading
from pathlib import Path

import flask
import numpy as np
from PIL import Image
from werkzeug.serving import WSGIRequestHandler, make_server

from reid.catalogue import enrolment, proposals
from reid.catalogue.opening import new_catalogue
from reid.catalogue.questions import Question
from reid.catalogue.ranking import Ranker
from reid.catalogue.record import Catalogue
from reid.data.records import Source
from reid.web.api import Upload, blueprint
from reid.web.replaced import contents_of

INDIVIDUALS = 5  # Photo n shows individual n % 5.


def feature_of(number: int) -> np.ndarray:
    row = np.eye(8)[number % INDIVIDUALS] + np.random.default_rng(number).normal(0, 0.1, 8)
    return (row / np.linalg.norm(row)).astype(np.float32)


def write_photo(folder: Path, number: int) -> Path:
    path = folder / f"photo{number:02}.png"
    Image.new("RGB", (48, 32), (50 * (number % INDIVIDUALS), number, 90)).save(path)
    return path


def add_photos(catalogue: Catalogue, folder: Path, numbers: range) -> list[int]:
    """One more batch, proposed rightly."""
    images = contents_of([Source(str(write_photo(folder, number))) for number in numbers])
    ids = enrolment.add(catalogue, images)
    rows = [feature_of(number).astype("<f2").tobytes() for number in numbers]
    catalogue.database.run_many("REPLACE INTO features VALUES (?, ?)", zip(ids, rows, strict=True))
    propose(catalogue, np.arange(ids[-1] + 1) % INDIVIDUALS, regroup=False)
    return ids


def propose(catalogue: Catalogue, labels: np.ndarray, regroup: bool = True) -> None:
    photos = catalogue.photos()
    free = proposals.movable(catalogue, photos, regroup)
    proposals.take_labels(catalogue, [photo.id for photo in photos], labels, free, regroup)


def two_seasons(folder: Path) -> Catalogue:
    """Five groups of four, and then five photos that wait, one in each."""
    catalogue = new_catalogue()
    add_photos(catalogue, folder, range(20))
    add_photos(catalogue, folder, range(20, 25))
    return catalogue


class FakeHost:
    def __init__(self, catalogue: Catalogue, folder: Path) -> None:
        self.catalogue, self.folder = catalogue, folder
        self.asked = [Question(a, a + 1, [a + 5], [a + 6]) for a in range(3)]
        self.reason = ""

    def ranker(self) -> Ranker:
        return Ranker(self.catalogue, None)

    def questions(self) -> list[Question]:
        return self.asked

    def unavailable(self, page: str) -> str:
        return self.reason

    def identify(self, data: bytes, name: str) -> Upload:
        """The upload is taken to be the photo that would come next."""
        number = len(self.catalogue.photos())
        (path := self.folder / "upload.png").write_bytes(data)
        return Upload(str(number), str(path), feature_of(number), None, self.ranker())

    def keep(self, token: str) -> int:
        return add_photos(self.catalogue, self.folder, range(int(token), int(token) + 1))[0]


def app_of(host: FakeHost) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    app.config["SEND_FILE_MAX_AGE_DEFAULT"] = 600  # Each page asks for some thirty scripts.
    app.register_blueprint(blueprint(host), url_prefix="/secret")
    return app


class _Quiet(WSGIRequestHandler):
    def log(self, *_: object) -> None:
        pass


class Server:
    """It keeps its port when it is stopped and started again."""

    def __init__(self, host: FakeHost) -> None:
        self.host, self.port = host, 0
        self.start()

    def start(self) -> None:
        app = app_of(self.host)
        self._server = make_server("127.0.0.1", self.port, app, True, request_handler=_Quiet)
        self.port = self._server.server_port
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.01])
        self._thread.start()

    def stop(self) -> None:
        self._server.shutdown()
        self._thread.join()

    def address(self, page: str) -> str:
        return f"http://127.0.0.1:{self.port}/secret/{page}"
