"""What people typed beside a box: some of it is ours, such as the identity, and the rest theirs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from reid.data.list_cells import label
from reid.data.records import Details, Listing, Reading
from reid.data.usual_names import USUAL_NAMES
from reid.support.errors import require
from reid.support.sheets import plain_name

# The tools write these themselves. They are read only where dataset.columns asks for one.
_OF_THE_TOOL = ("label", "group id", "occluded", "outside", "keyframe", "rotation")
_NOT_CHOSEN = "__undefined__"  # CVAT's value for a choice that was never made.


class BoxAttributes(NamedTuple):
    ours: dict[str, str]  # By the keys of `USUAL_NAMES`; empty where not known.
    details: Details


class Attributes:
    """Reads the attributes of one dataset's boxes.

    `usual` has the names that are read unasked, for each of ours that the format takes. `columns`
    maps our names to others of the file's. All remaining attributes stay details.
    """

    def __init__(
        self,
        reading: Reading,
        columns: Mapping[str, str],
        usual: Mapping[str, tuple[str, ...]] = USUAL_NAMES,
    ) -> None:
        self._ignored = set(map(plain_name, reading.ignore))
        self._mapped = {
            ours: str(theirs) for ours, theirs in columns.items() if theirs and ours in usual
        }
        taken = {ours: (plain_name(theirs),) for ours, theirs in self._mapped.items()}
        self._names = {**usual, **taken}
        self._seen: dict[str, str] = {}  # Each name as `plain_name` spells it, and as it is.
        self._read: dict[str, str] = {}  # The names that were read as one of ours, and as which.
        self._kept: dict[str, None] = {}  # The names of the details, in their order.

    def is_ours(self, name: str) -> bool:
        return any(plain_name(name) in names for names in self._names.values())

    def read(self, given: Mapping[str, Any]) -> BoxAttributes:
        texts = {}
        for name, value in given.items():
            plain = plain_name(name)
            self._seen.setdefault(plain, name)
            if plain not in self._ignored and (text := _text_of(value)):
                texts[plain] = text
        ours = dict.fromkeys(self._names, "")
        used = set(_OF_THE_TOOL)
        for key, names in self._names.items():
            name = next((name for name in names if name in texts), "")
            if name and key not in self._ignored:
                is_number = key in ("latitude", "longitude", "time")  # For those, −1 is a value.
                ours[key] = texts[name] if is_number else label(texts[name])
                self._read[self._seen[name]] = key
                used.add(name)
        details = tuple((self._seen[n], text) for n, text in texts.items() if n not in used)
        self._kept |= dict.fromkeys(name for name, _ in details)
        return BoxAttributes(ours, details)

    def report(self, listing: Listing) -> None:
        for ours, theirs in self._mapped.items():
            require(
                plain_name(theirs) in self._seen,
                f"No box has the attribute {theirs!r}; they have {', '.join(self._seen.values())}. "
                f"Correct dataset.columns.{ours}.",
            )
        if self._read:
            read = ", ".join(f"{name} as the {ours}" for name, ours in self._read.items())
            note = f"Read {read}."
            if self._read.get(self._seen.get("name", "")) == "identity":
                note += " If that is a species or the like, set 'dataset.ignore=[name]'."
            listing.notes.append(note)
        if self._kept:
            note = f"Kept as text: {', '.join(self._kept)}."
            if "identity" not in self._read.values():
                note += " If one names the individual, set dataset.columns.identity=NAME."
            listing.notes.append(note)


def _text_of(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value in (None, _NOT_CHOSEN) else str(value).strip()
