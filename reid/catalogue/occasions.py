"""A capture history's occasions: every day, month or year from the first to the last."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

# One wrong date must not add thousands of empty occasions. These were chosen by hand.
_LONG_GAP = 1_000  # Beyond so many empty occasions, ...
_FEW = 0.1  # ... fewer photos than this share of the main part's are taken for misdated.
_LONGEST_GAP = 3_660  # Beyond so many, which are ten years of days, any number of them are.


@dataclass(frozen=True)
class Occasions:
    unit: str  # day, month or year
    numbers: range  # As `_number` counts them.

    def __len__(self) -> int:
        return len(self.numbers)

    def column(self, day: date) -> int | None:
        """Which occasion has this day, counted from 0."""
        number = _number(day, self.unit)
        return number - self.numbers.start if number in self.numbers else None

    def days(self, first: date, last: date) -> range:
        """The ordinals of those days from `first` to `last` that lie in some occasion."""
        start, stop = (_first_day(n, self.unit) for n in (self.numbers.start, self.numbers.stop))
        return range(max(first, start).toordinal(), min(last.toordinal() + 1, stop.toordinal()))

    @property
    def names(self) -> list[str]:
        length = len({"day": "2025-03-01", "month": "2025-03", "year": "2025"}[self.unit])
        return [_first_day(number, self.unit).isoformat()[:length] for number in self.numbers]


def occasions_of(unit: str, photos: Iterable[date], deployments: Iterable[date]) -> Occasions:
    """Those that span the photos' days, and the first and last days of the deployments."""
    sizes = Counter(_number(day, unit) for day in photos)
    if not sizes:
        return Occasions(unit, range(0))
    parts: list[list[int]] = []
    for number in sorted({*sizes, *(_number(day, unit) for day in deployments)}):
        if not parts or number - parts[-1][-1] > _LONG_GAP:
            parts.append([])
        parts[-1].append(number)

    def size(part: list[int]) -> int:
        return sum(sizes[number] for number in part)

    main = max(reversed(parts), key=size)  # The later of two alike: a reset clock goes back.
    first, last = main[0], main[-1]
    large = [part for part in parts if size(part) >= _FEW * size(main)]
    for part in large:
        if 0 < part[0] - last <= _LONGEST_GAP:
            last = part[-1]
    for part in reversed(large):
        if 0 < first - part[-1] <= _LONGEST_GAP:
            first = part[0]
    return Occasions(unit, range(first, last + 1))


def _number(day: date, unit: str) -> int:
    if unit == "day":
        return day.toordinal()
    return day.year * 12 + day.month - 1 if unit == "month" else day.year


def _first_day(number: int, unit: str) -> date:
    if unit == "day":
        return date.fromordinal(number)
    return date(number // 12, number % 12 + 1, 1) if unit == "month" else date(number, 1, 1)
