"""The server. All its addresses lie under a secret token, and answer this computer alone."""

import contextlib
import dataclasses
import secrets
import signal
import socket
import webbrowser
from typing import Any

import flask
from flask import request
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from reid.app import start_page
from reid.app.address import Address, keep_address, last_address
from reid.app.application import Application
from reid.app.options import AppOptions
from reid.support.console import log
from reid.support.errors import UserError
from reid.support.files import holding
from reid.web import api

MAX_UPLOAD = 50 << 20
THREADS = 16  # A browser keeps six connections, and a few requests may wait for the worker.


def serve(options: AppOptions) -> None:
    out = options.out.absolute()
    with options.hardware() as device, holding(out, "running the app"):
        address = last_address(out)
        with (
            _listening(options.port, address.port) as listener,
            contextlib.closing(Application(options, device)) as app,
        ):
            address = dataclasses.replace(address, port=listener.getsockname()[1])
            keep_address(out, address)
            server: Any = create_server(
                create_site(app, address),
                sockets=[listener],
                threads=THREADS,
                max_request_body_size=2 * MAX_UPLOAD,
            )
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            log.info(f"Open {address.url} and press Ctrl-C here to stop.")
            app.start()
            if options.browser:
                webbrowser.open(address.url)
            server.run()


def _listening(given: int, last: int) -> socket.socket:
    """On the `given` port; or else on the `last` one if that is free, and else on any."""
    if not given:
        with contextlib.suppress(OSError):
            return socket.create_server(("127.0.0.1", last))
    try:
        return socket.create_server(("127.0.0.1", given))
    except OSError as error:
        raise UserError(f"port={given} cannot be used: {error.strerror}. Leave it out.") from error


def create_site(app: Application, address: Address) -> flask.Flask:
    site = flask.Flask(__name__, static_folder=None)
    site.config["MAX_CONTENT_LENGTH"] = MAX_UPLOAD
    hosts = [f"{host}:{address.port}" for host in ("127.0.0.1", "localhost")]

    @site.before_request
    def let_no_one_else_in() -> None:
        origin, own = request.headers.get("Origin"), f"http://{request.host}"
        known = secrets.compare_digest(request.path.split("/")[1].encode(), address.token.encode())
        if not (known and request.host in hosts and origin in (None, own)):
            flask.abort(403, "Open the whole address that the command printed.")

    @site.after_request
    def keep_the_token_here(response: flask.Response) -> flask.Response:
        response.headers.update({"Referrer-Policy": "same-origin", "X-Frame-Options": "DENY"})
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @site.errorhandler(HTTPException)
    @site.errorhandler(UserError)
    @site.errorhandler(OSError)
    def in_words(error: Exception) -> tuple[dict[str, str], int]:
        status = getattr(error, "code", 400)
        words = f"That is over the limit of {MAX_UPLOAD >> 20} MB." if status == 413 else str(error)
        return {"error": words}, status

    site.register_blueprint(api.blueprint(app), url_prefix=f"/{address.token}")
    site.register_blueprint(start_page.blueprint(app), url_prefix=f"/{address.token}")
    return site
