"""Pictures of photos for the app's pages."""

import io

from PIL import Image

from reid.data.decode import map_images
from reid.data.records import Source

HEIGHTS = {"small": 240, "large": 1200}  # Twice what is shown, for dense screens.
_QUALITY = 85


def jpeg_of(path: str, height: int) -> bytes | None:
    """At most `height` pixels high. None if the image cannot be read."""

    def shrink(image: Image.Image) -> bytes:
        small, buffer = image.copy(), io.BytesIO()
        small.thumbnail((2 * height, height))
        small.save(buffer, "JPEG", quality=_QUALITY)
        return buffer.getvalue()

    [(_, [result])] = map_images([Source.parse(path)], shrink, least=height)
    return result if isinstance(result, bytes) else None
