"""XML from other tools, parsed without the entities that can make a small file vast."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from reid.support.errors import UserError
from reid.support.sheets import read_text


def read_xml(file: Path) -> Element:
    return parse_xml(read_text(file), str(file))


def parse_xml(text: str, origin: str) -> Element:
    # Here, so that tools/gpu_check.py runs on a machine that lacks it.
    from defusedxml import DefusedXmlException, ElementTree

    # The text is decoded already, so its declaration of an encoding is dropped.
    text = re.sub(r"^\s*(<\?xml\s[^>]*\?>)?", "", text)
    try:
        return ElementTree.fromstring(text)
    except DefusedXmlException as error:
        raise UserError(f"{origin} defines entities, which it cannot need. Remove them.") from error
    except ParseError as error:
        raise UserError(f"{origin} is not valid XML ({error}). Export it again.") from error


def text_at(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()
