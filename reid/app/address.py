"""The app's address. It is kept from one start to the next, so that open tabs recover."""

import json
import os
import re
import secrets
from dataclasses import asdict, dataclass
from pathlib import Path

from reid.support.files import atomic, to_json

ADDRESS_FILE = ".address.json"
_OWNER_ONLY = 0o600
_TOKEN_BYTES = 18
_TOKEN = re.compile(r"[\w-]{24}", re.ASCII)  # As `token_urlsafe` spells so many bytes.


@dataclass(frozen=True)
class Address:
    token: str
    port: int  # 0 for any free one.

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/{self.token}/"


def last_address(out: Path) -> Address:
    """The address of the last start, or a new one if there is none or others could know it.

    A copy of the folder gets its own, or an open tab could go on in the wrong catalogue.
    """
    path = out / ADDRESS_FILE
    try:
        stored = json.loads(path.read_bytes())
        is_ours = _is_private(path) and stored["folder"] == str(out.resolve())
        if is_ours and _TOKEN.fullmatch(stored["token"]) and 0 < stored["port"] < 65536:
            return Address(stored["token"], int(stored["port"]))
    except (OSError, ValueError, KeyError, TypeError):
        pass
    return Address(secrets.token_urlsafe(_TOKEN_BYTES), 0)


def _is_private(path: Path) -> bool:
    if not hasattr(os, "getuid"):  # On Windows a file has the access rights of its folder.
        return True
    status = path.stat()
    return status.st_uid == os.getuid() and not status.st_mode & 0o077


def keep_address(out: Path, address: Address) -> None:
    with atomic(out / ADDRESS_FILE) as scratch:
        scratch.touch(_OWNER_ONLY)
        stored = asdict(address) | {"folder": str(out.resolve())}
        scratch.write_text(to_json(stored), encoding="utf-8")
