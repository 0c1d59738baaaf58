"""Self-contained pages and drawings. Templates escape every value, so users' text stays text."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from reid.support.files import FORMAT_VERSION, write_text

# Both were chosen by hand, to keep pages of many pictures small.
THUMBNAIL_HEIGHT = 96
_JPEG_QUALITY = 80


class Templates:
    """A folder of templates. Every value is escaped, and one that is missing is an error."""

    def __init__(self, folder: Path) -> None:
        self._environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(folder),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )

    def render(self, template: str, **values: Any) -> str:
        found = self._environment.get_template(template)
        return found.render(format_version=FORMAT_VERSION, **values)


_TEMPLATES = Templates(Path(__file__).with_name("templates"))


def thumbnail(pixels: np.ndarray | Image.Image, height: int = THUMBNAIL_HEIGHT) -> str:
    """A small JPEG in base64, from an image or from uint8 (height, width, 3)."""
    image = Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels.copy()
    image.thumbnail((2 * height, height))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=_JPEG_QUALITY)
    return base64.b64encode(buffer.getvalue()).decode()


def write_page(path: Path, template: str, **values: Any) -> None:
    write_text(path, _TEMPLATES.render(template, **values))
