"""The photos that people ask about. Each is kept for a while, in case it is to be added."""

import hashlib
import re
import shutil
import tempfile
import threading
from pathlib import Path

from reid.data.decode import upright_size
from reid.data.walk import IMAGE_SUFFIXES
from reid.support.errors import UserError
from reid.support.files import atomic
from reid.web.api import REMEMBERED_UPLOADS

KEPT = "uploads"  # In the app's folder: those that were added to the catalogue.
_LONGEST_STEM = 60  # Well within every file system's limit, also in characters of three bytes.


class Uploads:
    def __init__(self, out: Path) -> None:
        self.out = out
        self._scratch = tempfile.TemporaryDirectory(prefix="reid-uploads-")
        self._paths: dict[str, Path] = {}  # By token, the oldest first.
        self._lock = threading.Lock()

    def close(self) -> None:
        self._scratch.cleanup()

    def save(self, data: bytes, name: str) -> tuple[str, Path]:
        """Returns its token and its file. The same bytes have the same token."""
        token = hashlib.sha256(data).hexdigest()[:16]
        with self._lock:
            path = self._paths.pop(token, Path(self._scratch.name, _file_name(name, token)))
            path.write_bytes(data)
            if not upright_size(str(path)):
                path.unlink()
                raise UserError("That file is no image that reid can read. Give a JPEG or PNG.")
            self._paths[token] = path
            if len(self._paths) > REMEMBERED_UPLOADS:
                self._paths.pop(next(iter(self._paths))).unlink(missing_ok=True)
        return token, path

    def path_of(self, token: str) -> Path:
        if path := self._paths.get(token):
            return path
        raise UserError("The app no longer has that photo. Choose it again.")

    def keep(self, token: str) -> Path:
        """A lasting copy."""
        path = self.path_of(token)
        with atomic(self.out / KEPT / path.name) as scratch:
            shutil.copyfile(path, scratch)
        return self.out / KEPT / path.name


def _file_name(given: str, token: str) -> str:
    """Of the browser's name only letters and digits are taken, so that it names no other place."""
    stem, _, ending = given.rpartition(".")
    suffix = f".{ending.lower()}"
    plain = re.sub(r"[^\w-]+", "_", stem or ending)[:_LONGEST_STEM] or "photo"
    return f"{plain}-{token}{suffix if suffix in IMAGE_SUFFIXES else '.jpg'}"
