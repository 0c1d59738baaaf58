"""A photo's XMP properties and keywords, from its own file and from the sidecars beside it."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from reid.data.xml_files import parse_xml, read_xml
from reid.support.errors import UserError
from reid.support.sheets import composed

Keyword = tuple[str, ...]  # From the top of the tree of keywords to the one that was given.

# Where programs keep keywords, and the mark between the levels. They write each into several, so
# the first that has any is read. A name may hold a slash, so the bar is the safer mark.
_PROPERTIES = {
    "{http://ns.adobe.com/lightroom/1.0/}hierarchicalSubject": "|",
    "{http://www.digikam.org/ns/1.0/}TagsList": "/",
    "{http://ns.microsoft.com/photo/1.0/}LastKeywordXMP": "/",
    "{http://ns.microsoft.com/photo/1.0}LastKeywordXMP": "/",
    "{http://purl.org/dc/elements/1.1/}subject": "|/",
}
_ITEM = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}li"


class Xmp(NamedTuple):
    values: dict[str, str]  # The simple properties, by their names with their namespaces.
    keywords: list[Keyword]
    problem: str = ""  # Why it cannot be read, if it may have held something that we need.


def xmp_in_packet(packet: bytes | str | None, path: str) -> Xmp:
    """`packet` is from the header of the photo at `path`."""
    text = packet.decode("utf-8", "replace") if isinstance(packet, bytes) else str(packet or "")
    if not (text := text.strip("\0\ufeff \n")):
        return Xmp({}, [])
    try:
        tree = parse_xml(text, f"The XMP in {path}")
    except UserError as error:
        has_keywords = re.search("ubject|TagsList|LastKeyword", text)
        return Xmp({}, [], str(error) if has_keywords else "")
    return Xmp(_values(tree), _keywords(tree))


def xmp_in_sidecar(sidecar: str) -> Xmp:
    try:
        tree = read_xml(Path(sidecar))
    except UserError as error:
        return Xmp({}, [], str(error))
    return Xmp(_values(tree), _keywords(tree))


def sidecars_of(path: str) -> list[str]:
    """digiKam and darktable write a.jpg.xmp, and Lightroom a.xmp."""
    found = []
    for name in (path, os.path.splitext(path)[0]):
        if sidecar := next(filter(os.path.isfile, (f"{name}.xmp", f"{name}.XMP")), None):
            found.append(sidecar)
    return found


def _values(tree: Element) -> dict[str, str]:
    """XMP writes them as attributes or as elements."""
    values: dict[str, str] = {}
    for description in tree.iterfind(".//{*}Description"):
        values |= description.attrib
        values |= {child.tag: (child.text or "").strip() for child in description}
    return values


def _keywords(tree: Element) -> list[Keyword]:
    for name, mark in _PROPERTIES.items():
        texts = [item.text or "" for holder in tree.iter(name) for item in holder.iter(_ITEM)]
        if keywords := [_levels(text, mark) for text in texts if text.strip("|/ \n")]:
            # Some programs list the levels above a keyword too.
            above = {keyword[:depth] for keyword in keywords for depth in range(len(keyword))}
            return [keyword for keyword in keywords if keyword not in above]
    return []


def _levels(text: str, mark: str) -> Keyword:
    levels = re.split(f"[{mark}]", composed(text))
    return tuple(level.strip() for level in levels if level.strip())
