"""The lines of a MOT file: in the standard order, or in the order that a header gives."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from reid.data.mot_header import MIDDLE, WORLD, columns_named, plain
from reid.data.records import Box
from reid.support.delimited import DELIMITERS, find_sheet
from reid.support.errors import UserError, require
from reid.support.rows import Row
from reid.support.sheets import Numbers, read_text

_FORM = "frame,id,left,top,width,height,score"
_STANDARD = ("frame", "id", "left", "top", "width", "height", "score", "class", "visibility")
_REQUIRED = 6  # The frame, the track and the box.
_ABSENT = {"score": "1", "class": "-1", "visibility": "-1"}  # For the files that we write.
_FRAME_SIZE = ("frame width", "frame height")
_FIELDS = (*_STANDARD, "name", *_FRAME_SIZE)  # `name` is the class's, beside its number.
_NO_TRACK = ("", "none", "nan", "na")  # As programs write a box that their tracker did not take.

# A title may use a few of those words by chance. This was chosen by hand.
_NAMES_IN_A_HEADER = 4
# A cell of so many words reads as a phrase, not as a column's name. This was chosen by hand.
_WORDS_IN_A_PHRASE = 3
_NUMBER = re.compile(r"[-−+]?\d+(\.\d*|,\d+)?(e[+-]?\d+)?", re.IGNORECASE)


class Line(NamedTuple):
    place: str
    frame: int
    track: int
    box: Box  # From its left and top edges. The rest is as the file has it, so perhaps corners.
    score: float | None  # In ground truth, a flag.
    classes: list[str]  # The spellings of its class: its name, its number, or both.
    visibility: float | None
    # Whether no header names its ten or more fields, so that the eighth may be a world x.
    may_be_world: bool


class MotFile:
    """A tracker's file. Titles and lines that start with # are passed over."""

    def __init__(self, path: Path) -> None:
        self.path = path
        sheet = find_sheet(path, read_text(path), _is_data, DELIMITERS + " ")
        if sheet is None:
            raise UserError(f"{path} holds no boxes. A MOT line is {_FORM}.")
        self._sheet = sheet
        self._header_row: list[str] = []  # As the file has it; joined files repeat it.
        self._header: list[str] = []  # Each column's name.
        self._columns: dict[str, int] = {}  # Each field's column; empty without a header.
        self.names_corners = False  # Whether the header names right and bottom edges.
        self.names_middles = False  # Whether it names the middle in place of left and top.
        self._clip_column: int | None = None  # One that names each line's video or camera.
        self._is_numbered = False  # Whether the header only numbers the columns.
        self._long_title: Row | None = None  # One that has as many parts as a header.
        self._find_header()

    @property
    def has_header(self) -> bool:
        return bool(self._columns)

    @property
    def may_give_middles(self) -> bool:
        """Whether nothing but the format says that a box starts with its left and top edges."""
        return not self._is_named or plain(self._header[self._columns["left"]]) in ("x", "bboxx")

    def frame_size(self) -> tuple[int, int] | None:
        """The frames' width and height, if columns give them."""
        if not set(_FRAME_SIZE) <= self._columns.keys():
            return None
        numbers, sizes = Numbers(self._sheet.delimiter), set()
        for place, cells in self._body():
            fields = self._fields(cells)
            width, height = (round(numbers.read(fields.get(f) or "0", place)) for f in _FRAME_SIZE)
            if min(width, height) > 1:
                sizes.add((width, height))
        require(
            len(sizes) < 2,
            f"{self.path} gives {len(sizes)} sizes for its frames. Write one file for each clip.",
        )
        return next(iter(sizes), None)

    def rows(self) -> Iterator[tuple[str, list[str]]]:
        """The place and the fields of each line, in the standard order."""
        in_order = self._is_in_standard_order()
        for place, cells in self._body():
            fields = _trimmed(cells if in_order else self._reordered(cells))
            if self._is_named:
                fields[1] = _track_in(fields[1])
            if self.names_middles:
                left, top, _, _ = self._parse(place, cells, Numbers()).box
                fields[2:4] = f"{left:.10g}", f"{top:.10g}"
            yield place, fields

    def lines(self, limit: int | None = None) -> list[Line]:
        """The lines as numbers: all, or the first `limit`."""
        numbers = Numbers(self._sheet.delimiter)
        lines = [self._parse(*row, numbers) for row in itertools.islice(self._body(), limit)]
        if limit is None:
            numbers.check()
            self._require_one_clip()
        require(lines, f"{self.path} holds no boxes. A MOT line is {_FORM}.")
        return lines

    def notes(self, uses_visibility: bool) -> list[str]:
        """What was passed over, for the user to check."""
        notes = []
        if self._long_title:
            notes.append(f"Passed over {self.path}, line {self._long_title.line}, as a title.")
        unread = self._unread()
        if self._is_named and "visibility" in self._columns and not uses_visibility:
            unread.append(self._header[self._columns["visibility"]])
        if unread:
            note = f"Did not read {', '.join(unread)} in {self.path}."
            if free := [field for field in _ABSENT if field not in self._columns]:
                note += f" To read one, name it {' or '.join(free)} in the header."
            notes.append(note)
        return notes

    @property
    def _is_named(self) -> bool:
        return self.has_header and not self._is_numbered

    def _body(self) -> Iterator[tuple[str, list[str]]]:
        for place, cells in self._sheet.rows():
            if not cells[0].startswith("#") and cells != self._header_row:
                yield place, cells

    def _require_one_clip(self) -> None:
        if (at := self._clip_column) is None:
            return
        clips = sorted({cells[at] for _, cells in self._body() if any(cells[at : at + 1])})
        require(
            len(clips) < 2,
            f"{self.path} has the boxes of {len(clips):,} clips, such as "
            f"{' and '.join(map(repr, clips[:2]))} in the column {self._header[at]}. Write one "
            "file for each clip, or rename that column if it means something else.",
        )

    def _unread(self) -> list[str]:
        """The header's columns that give no field, and those beyond the header's end."""
        if not self._is_named:
            return []
        width = len(_trimmed(self._sheet.first.cells))
        beyond = [f"column {at + 1}" for at in range(len(self._header), width)]
        read = self._columns.values()
        return [name for at, name in enumerate(self._header + beyond) if name and at not in read]

    def _find_header(self) -> None:
        """Take the nearest row above the data that names columns. Refuse one that is not clear."""
        for title in reversed(self._sheet.titles):
            names = _names_in(title)
            columns = columns_named(names)
            if _is_numbered_header(title):
                self._is_numbered = True
                columns = dict(zip(_STANDARD, map(names.index, title.filled), strict=False))
            is_comment = title.cells[0].startswith("#")
            is_wide = len(title.filled) >= _REQUIRED and not is_comment
            if len(set(columns.values())) < _NAMES_IN_A_HEADER and not is_wide:
                continue
            if not columns and self._is_prose(title):
                self._long_title = title
                continue
            if "right" in columns and "bottom" in columns:  # Any width is then the image's.
                self.names_corners = True
                columns |= {"width": columns["right"], "height": columns["bottom"]}
            elif MIDDLE[0] in columns:
                self.names_middles = True
                columns |= {"left": columns[MIDDLE[0]], "top": columns[MIDDLE[1]]}
            missing = [field for field in _STANDARD[:_REQUIRED] if field not in columns]
            require(
                not missing,
                f"{self.path}, line {title.line}: the header has no column for "
                f"{', '.join(missing)}. Name the columns as in {_FORM}, in any order; or delete "
                "that line, if they are in this order.",
            )
            self._header_row, self._header = title.cells, names
            self._columns = {field: columns[field] for field in _FIELDS if field in columns}
            self._clip_column = columns.get("clip")
            self._pass_over_row_numbers(title)
            return

    def _is_prose(self, title: Row) -> bool:
        """Whether a row has a phrase, and too few parts to be a header in words we do not know."""
        has_phrase = any(len(cell.split()) >= _WORDS_IN_A_PHRASE for cell in title.cells)
        return has_phrase and len(title.filled) < len(self._sheet.first.filled)

    def _pass_over_row_numbers(self, title: Row) -> None:
        """A database calls its row numbers id, and then another column holds the tracks."""
        at = self._columns["id"]
        others = [name for name in self._unread() if plain(name) not in WORLD]
        if plain(self._header[at]) != "id" or not others or not self._ids_number_the_rows():
            return
        without_id = [*self._header[:at], "", *self._header[at + 1 :]]
        columns = columns_named(without_id)
        require(
            "id" in columns,
            f"{self.path}, line {title.line}: the column id differs in every line, so the tracks "
            f"may be in {' or '.join(others)}. Name the column of tracks track_id.",
        )
        self._columns["id"] = columns["id"]

    def _ids_number_the_rows(self) -> bool:
        """Whether no id comes twice, though there are several frames."""
        ids, frames = set(), set()
        for _, cells in self._body():
            frame, track = self._reordered(cells)[:2]
            if track in ids:
                return False
            ids.add(track)
            frames.add(frame)
        return len(frames) > 1

    def _is_in_standard_order(self) -> bool:
        if not self.has_header:
            return True
        standard = [field for field in _STANDARD if field in self._columns]
        in_place = all(self._columns[field] == _STANDARD.index(field) for field in standard)
        return in_place and "score" in self._columns

    def _fields(self, cells: list[str]) -> dict[str, str]:
        if not self.has_header:
            return dict(zip(_STANDARD, cells, strict=False))
        return {field: cells[at] for field, at in self._columns.items() if at < len(cells)}

    def _reordered(self, cells: list[str]) -> list[str]:
        fields = self._fields(cells)
        last = max(at for at, field in enumerate(_STANDARD) if field in self._columns)
        return [fields.get(field) or _ABSENT.get(field, "") for field in _STANDARD[: last + 1]]

    def _parse(self, place: str, cells: list[str], numbers: Numbers) -> Line:
        cells = _trimmed(cells)
        require(len(cells) >= _REQUIRED, f"{place} has {len(cells)} fields. A MOT line is {_FORM}.")
        fields = self._fields(cells)
        if self._is_named:
            fields["id"] = _track_in(fields.get("id", ""))
        frame, track, left, top, width, height = (
            numbers.read(fields.get(field, ""), place) for field in _STANDARD[:_REQUIRED]
        )
        require(
            frame >= 0 and frame.is_integer() and track.is_integer(),
            f"{place} has frame {frame:g} and id {track:g}. "
            "Both are whole numbers, and frames count from 0 or 1.",
        )
        score = numbers.read(fields["score"], place) if fields.get("score") else None
        spellings = (_class_in(fields.get(field, "")) for field in ("name", "class"))
        classes = list(dict.fromkeys(filter(None, spellings)))
        last_standard = self._columns.get("frame", 0) + len(_STANDARD)  # After any row numbers.
        may_be_world = not self._is_named and len(cells) > last_standard
        visibility = None if may_be_world else _number_in(fields.get("visibility", ""))
        if self.names_middles:
            left, top = round(left - width / 2, 6), round(top - height / 2, 6)
        box = left, top, width, height
        return Line(place, int(frame), int(track), box, score, classes, visibility, may_be_world)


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


def _names_in(row: Row) -> list[str]:
    """What a row would call the columns, if it were the header."""
    if not row.cells[0].startswith("#"):
        return row.cells
    # As in "# Format: frame id ...", with any separator.
    comment = ",".join(row.filled).rpartition(":")[2].strip("#, ")
    return re.split(r"[,;\t|]+" if re.search(r"[,;\t|]", comment) else " +", comment)


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells = cells[:-1]
    return cells


def _track_in(cell: str) -> str:
    return "-1" if cell.casefold() in _NO_TRACK else cell


def _class_in(cell: str) -> str:
    """A class's name, or its whole number. Other numbers, such as −1, mean that there is none."""
    number = _number_in(cell)
    if number is None:
        return cell
    return f"{number:g}" if number >= 0 and number.is_integer() else ""


def _number_in(cell: str) -> float | None:
    """Trackers put what they like after the score, so text there is no error."""
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
