"""Individuals' numbers and names, which stay the same from one catalogue to the next."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reid.knowledge.subjects import Subjects
from reid.support import sheets
from reid.support.console import log
from reid.support.errors import require


@dataclass
class Earlier:
    numbers: np.ndarray  # (N,) of today's images; −1 for a new one or an outlier
    names: dict[int, str]
    unused: int  # The first number that it never gave.


def read_earlier(folder: Path, subjects: Subjects) -> Earlier:
    path = folder if folder.is_file() else folder / "clusters.csv"
    cure = "known= takes a folder that reid.cluster wrote, with a method that makes clusters."
    require(path.is_file(), f"{folder} has no clusters.csv. {cure}")
    text = sheets.read_text(path)
    delimiter, line, header = sheets.find_header(path, text, "cluster", cure)
    rows, names = [], dict[int, str]()
    for place, cells in sheets.body(path, text, delimiter, line, header):
        row = dict(zip(map(sheets.plain_name, header), cells, strict=True))
        number = (row["cluster"] or "-1").removesuffix(".0")
        require(
            number == "-1" or (number.isascii() and number.isdecimal() and len(number) < 10),
            f"{place}: the cluster {number!r} is no whole number. Correct it, or empty the cell.",
        )
        rows.append((row.get("path", ""), row.get("content", ""), int(number)))
        if row.get("name") and number != "-1":
            first = names.setdefault(int(number), row["name"])
            require(
                first == row["name"],
                f"{place} calls cluster {number} {row['name']!r}, and an earlier row {first!r}. "
                "Give it one name.",
            )
    rows = [row for row in rows if row[0] or row[1]]
    require(rows, f"{path} names no image, so nothing in it can be found again. {cure}")
    paths, contents, old = zip(*rows, strict=True)
    found, numbers = np.array(subjects.rows_of(paths, contents)), np.full(len(subjects.paths), -1)
    require((found >= 0).any(), f"None of the images of {path} is among these. Check known=.")
    numbers[found[found >= 0]] = np.array(old)[found >= 0]
    if absent := int((found < 0).sum()):
        log.warning(f"{absent:,} images of {path} are gone, such as {paths[found.argmin()]}.")
    return Earlier(numbers, names, max(old) + 1)


def numbered(labels: np.ndarray, earlier: Earlier | None) -> np.ndarray:
    """Each earlier number goes to the cluster with most of its images. Others get new numbers."""
    if earlier is None:
        return labels
    both = (labels >= 0) & (earlier.numbers >= 0)
    shared = Counter(zip(labels[both].tolist(), earlier.numbers[both].tolist(), strict=True))
    numbers, taken = np.full(labels.max() + 2, -1), set()
    for (label, number), _ in shared.most_common():
        if numbers[label] < 0 and number not in taken:
            numbers[label] = number
            taken.add(number)
    fresh = np.flatnonzero(numbers[:-1] < 0)
    numbers[fresh] = earlier.unused + np.arange(len(fresh))
    return numbers[labels]


def named(
    numbers: np.ndarray, names: list[str], earlier: Earlier | None
) -> dict[int, Counter[str]]:
    """The names among each individual's images; failing those, its earlier name."""
    found: dict[int, Counter[str]] = defaultdict(Counter)
    for number, name in zip(numbers.tolist(), names, strict=True):
        if name and number >= 0:
            found[number][name] += 1
    if earlier:
        given = set(numbers.tolist())
        for number, old in zip(numbers.tolist(), earlier.numbers.tolist(), strict=True):
            heir = number >= 0 and (number == old or old not in given)  # Not a part split off.
            if heir and number not in found and old in earlier.names:
                found[number][earlier.names[old]] = 0
    return dict(found)
