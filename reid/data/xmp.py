"""A photo's keywords, from the XMP packet in its file and from the sidecars beside it."""

import os
import re
from pathlib import Path
from xml.etree.ElementTree import Element

from reid.data.decode import xmp_packet
from reid.data.xml_files import parse_xml, read_xml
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


def keywords_in_file(path: str) -> list[Keyword]:
    packet = xmp_packet(path).decode("utf-8", "replace").strip("\0\ufeff \n")
    if not re.search("ubject|TagsList|LastKeyword", packet):  # Most packets have no keywords.
        return []
    return _keywords(parse_xml(packet, f"The XMP in {path}"))


def keywords_in_sidecars(path: str) -> list[Keyword]:
    """digiKam and darktable write a.jpg.xmp, and Lightroom a.xmp."""
    found = []
    for name in (path, os.path.splitext(path)[0]):
        if sidecar := next(filter(os.path.isfile, (f"{name}.xmp", f"{name}.XMP")), None):
            found += _keywords(read_xml(Path(sidecar)))
    return found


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
