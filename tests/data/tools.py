"""Small helpers for the tests that write other tools' files and read them back."""

import dataclasses
import functools

from PIL import Image

from reid.data.listing import read_listing
from tests.helpers import settings_of

W, H = 320, 240


@functools.cache
def _usual_settings():
    return settings_of("+dataset=folder").dataset


def dataset(name, root, **changes):
    return dataclasses.replace(_usual_settings(), name=name, root=str(root), **changes)


def read(name, root, **changes):
    return read_listing(dataset(name, root, **changes))


def said(listing):
    return " ".join([*listing.notes, *(" ".join(finding) for finding in listing.findings)])


def boxes_of(listing):
    return [record.source.box for record in listing.records]


def photo(path, size=(W, H), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, "blue").save(path, **options)
    return str(path)
