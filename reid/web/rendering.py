"""From templates to pages: served with the app, or bundled with their scripts into one file."""

import base64
import re
from pathlib import Path
from typing import Any

import flask

from reid.pages.html import Templates

STATIC = Path(__file__).with_name("static")
TITLES = {
    "catalogue": "Catalogue",
    "check": "Check",
    "who": "Who is this?",
    "review": "Review",
    "conflicts": "Conflicts",
    "individual": "Individual",
}
CONTENT_POLICY = (
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'"
)
_IMPORT = re.compile(r'from "\./(\w+\.js)"')

_TEMPLATES = Templates(Path(__file__).with_name("templates"))


def render_page(template: str, *, page: str, title: str, **values: Any) -> flask.Response:
    """A page of the app. `page` is its name in the navigation."""
    html = _TEMPLATES.render(template, page=page, title=title, bundle=None, **values)
    headers = {"Content-Security-Policy": CONTENT_POLICY, "Cache-Control": "no-store"}
    return flask.Response(html, headers=headers, mimetype="text/html")


def render_offline(page: str, data: dict[str, Any], pictures: list[dict[int, str]]) -> str:
    """A page that needs no other file. It starts while its later `pictures` are still loading."""
    entry = f"offline_{page}.js"
    bundle = {
        "style": _data_address("text/css", (STATIC / "style.css").read_text("utf-8")),
        "imports": _import_map(entry),
        "entry": f"reid/{entry}",
        "data": data,
        "pictures": pictures,
    }
    return _TEMPLATES.render(f"{page}.html", page=page, title=TITLES[page], bundle=bundle)


def _import_map(entry: str) -> dict[str, str]:
    """A module and all that it imports. A data: address has no folder, so they get plain names."""
    imports, names = {}, [entry]
    for name in names:  # The list grows as imports are found.
        source = (STATIC / name).read_text("utf-8")
        names += sorted(set(_IMPORT.findall(source)) - set(names))
        renamed = _IMPORT.sub(r'from "reid/\1"', source)
        imports[f"reid/{name}"] = _data_address("text/javascript", renamed)
    return imports


def _data_address(media_type: str, text: str) -> str:
    return f"data:{media_type};charset=utf-8;base64,{base64.b64encode(text.encode()).decode()}"
