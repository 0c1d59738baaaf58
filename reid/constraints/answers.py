"""What a person said of two images, in the form in which files and training hold it."""

from typing import NamedTuple


class Answer(NamedTuple):
    a: str  # Images, as a feature file spells them.
    b: str
    answer: str  # same, different or unsure
    name: str = ""  # Of the individual in `a`.
    a_content: str = ""  # These find an image again after its file is renamed.
    b_content: str = ""


def content_text(content: int) -> str:
    """A content's hash with a letter in front, so that a spreadsheet takes it for no number."""
    return f"h{int(content) % 2**64:016x}" if content else ""


def content_number(text: str) -> int:
    """Undo `content_text`. Any other text gives 0, which is "not known"."""
    try:
        return int.from_bytes(bytes.fromhex(text[1:]), signed=True) if len(text) == 17 else 0
    except ValueError:
        return 0
