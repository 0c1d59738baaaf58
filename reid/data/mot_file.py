"""The lines of a MOT file: in the standard order, or in the order that a header gives."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from reid.data.records import Box
from reid.support.delimited import DELIMITERS, Row, find_sheet
from reid.support.errors import UserError, require
from reid.support.sheets import Numbers, read_text

_FORM = "frame,id,left,top,width,height,score"
_STANDARD = ("frame", "id", "left", "top", "width", "height", "score", "class", "visibility")
_REQUIRED = 6  # The frame, the track and the box.
_ABSENT = {"score": "1", "class": "-1", "visibility": "-1"}

# What headers call each field, without case and punctuation. The first that a header has is taken,
# since MOTChallenge's own has bb_left for the box, and also x for the place in the world.
_NAMES = {
    "frame": "frame frameid frameindex frameidx framenumber framenum frameno fn",
    "id": "trackid trackerid targetid objectid objid track tid id identity identitynumber",
    "left": "bbleft bboxleft left xmin x1 bboxx tlx topleftx x",
    "top": "bbtop bboxtop top ymin y1 bboxy tly toplefty y",
    "width": "bbwidth bboxwidth bboxw w width",
    "height": "bbheight bboxheight bboxh h height",
    "right": "bbright bboxright right xmax x2",
    "bottom": "bbbottom bboxbottom bottom ymax y2",
    "score": "score conf confidence confidencescore detectionconfidence flag notignored",
    "class": "classid class cls categoryid category objectcategory label",
    "visibility": "visibility vis visibilityratio",
}
# A title may use a few of those words by chance. This was chosen by hand.
_NAMES_IN_A_HEADER = 4
_NUMBER = re.compile(r"[-−+]?\d+(\.\d*|,\d+)?(e[+-]?\d+)?", re.IGNORECASE)


class Line(NamedTuple):
    place: str
    frame: int
    track: int
    box: Box  # As the file has it, so perhaps corners.
    rest: list[float]  # The score; in ground truth a flag, the class and the visible share.


class MotFile:
    """A tracker's file. Titles and lines that start with # are passed over."""

    def __init__(self, path: Path) -> None:
        self.path = path
        sheet = find_sheet(path, read_text(path), _is_data, DELIMITERS + " ")
        if sheet is None:
            raise UserError(f"{path} holds no boxes. A MOT line is {_FORM}.")
        self._sheet = sheet
        self._header: list[str] = []
        self._columns: dict[str, int] = {}  # Each field's column; empty without a header.
        self.names_corners = False  # Whether the header names right and bottom edges.
        self._find_header()

    @property
    def has_header(self) -> bool:
        return bool(self._columns)

    def rows(self) -> Iterator[tuple[str, list[str]]]:
        """The place and the fields of each line, in the standard order."""
        in_order = self._is_in_standard_order()
        for place, cells in self._sheet.rows():
            if cells[0].startswith("#") or cells == self._header:
                continue
            if not in_order:
                cells = self._reordered(cells)
            while cells and not cells[-1]:
                cells = cells[:-1]
            yield place, cells

    def lines(self, limit: int | None = None) -> list[Line]:
        """The lines as numbers: all, or the first `limit`."""
        numbers = Numbers(self._sheet.delimiter)
        lines = [_parse(*row, numbers) for row in itertools.islice(self.rows(), limit)]
        if limit is None:
            numbers.check()
        require(lines, f"{self.path} holds no boxes. A MOT line is {_FORM}.")
        return lines

    def _find_header(self) -> None:
        """Take the nearest row above the data that names columns. Refuse one that is not clear."""
        for title in reversed(self._sheet.titles):
            columns = _columns_named_in(title)
            is_comment = title.cells[0].startswith("#")
            is_wide = len(title.filled) >= _REQUIRED and not is_comment
            if len(columns) < _NAMES_IN_A_HEADER and not is_wide:
                continue
            if "right" in columns and "bottom" in columns:  # Any width is then the image's.
                self.names_corners = True
                columns |= {"width": columns["right"], "height": columns["bottom"]}
            missing = [field for field in _STANDARD[:_REQUIRED] if field not in columns]
            require(
                not missing,
                f"{self.path}, line {title.line}: the header has no column for "
                f"{', '.join(missing)}. Name the columns as in {_FORM}, in any order; or delete "
                "that line, if they are in this order.",
            )
            self._header = title.cells
            self._columns = {field: columns[field] for field in _STANDARD if field in columns}
            return

    def _is_in_standard_order(self) -> bool:
        if not self.has_header:
            return True
        in_place = all(_STANDARD.index(field) == at for field, at in self._columns.items())
        return in_place and "score" in self._columns

    def _reordered(self, cells: list[str]) -> list[str]:
        last = max(map(_STANDARD.index, self._columns))
        fields = []
        for field in _STANDARD[: last + 1]:
            at = self._columns.get(field, len(cells))
            cell = cells[at] if at < len(cells) else ""
            fields.append(cell or _ABSENT.get(field, ""))
        return fields


def _is_data(row: Row) -> bool:
    """Whether a row starts with two numbers, or has a box's four wherever a header puts them."""
    if row.cells[0].startswith("#") or _is_numbered_header(row):
        return False
    is_number = [bool(_NUMBER.fullmatch(cell)) for cell in row.cells]
    return is_number[:2] == [True, True] or sum(is_number) >= 4


def _is_numbered_header(row: Row) -> bool:
    """pandas calls columns that have no names 0, 1, 2 and so on."""
    filled = row.filled
    return len(filled) >= _REQUIRED and filled == [str(at) for at in range(len(filled))]


def _columns_named_in(row: Row) -> dict[str, int]:
    """The column of each field that this row names."""
    if _is_numbered_header(row):
        return dict(zip(_STANDARD, map(row.cells.index, row.filled), strict=False))
    cells = row.cells
    if cells[0].startswith("#"):  # As in "# Format: frame id ...", with any separator.
        comment = ",".join(row.filled).rpartition(":")[2].strip("#, ")
        cells = re.split(r"[,;\t|]+" if re.search(r"[,;\t|]", comment) else " +", comment)
    names = [re.sub(r"\(.*\)|[\W_]", "", cell).casefold() for cell in cells]
    columns = {}
    for field, spellings in _NAMES.items():
        present = [name for name in spellings.split() if name in names]
        if present:
            columns[field] = names.index(present[0])
    return columns


def _parse(place: str, cells: list[str], numbers: Numbers) -> Line:
    require(len(cells) >= _REQUIRED, f"{place} has {len(cells)} fields. A MOT line is {_FORM}.")
    frame, track, left, top, width, height = (numbers.read(cell, place) for cell in cells[:6])
    require(
        frame >= 0 and frame.is_integer() and track.is_integer(),
        f"{place} has frame {frame:g} and id {track:g}. "
        "Both are whole numbers, and frames count from 0 or 1.",
    )
    rest = []
    if len(cells) > 6 and cells[6]:
        rest.append(numbers.read(cells[6], place))
        rest += [_lenient_number(cell) for cell in cells[7:10] if cell]
    return Line(place, int(frame), int(track), (left, top, width, height), rest)


def _lenient_number(cell: str) -> float:
    """Trackers put what they like after the score. Text is read as −1, which means nothing."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return -1.0
