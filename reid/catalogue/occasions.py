"""A capture history's occasions: every day, month or year from the first to the last."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date

# One wrong date must not add years of empty occasions. These were chosen by hand.
_LONG_GAP = 1_000  # So many empty days divide a survey into parts.
_FEW = 0.1  # A part is small if it has fewer photos than this share of the main part's, ...
_LONGEST_GAP = 3_660  # ... and far if so many days, which are ten years, lie before the next.


@dataclass(frozen=True)
class Occasions:
    unit: str  # day, month or year
    numbers: range  # As `_number` counts them.
    doubtful: date | None = None  # A day years from the main part, though no deployment backs it.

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


def occasions_of(
    unit: str, counted: Iterable[date], others: Iterable[date], deployed: Collection[date]
) -> Occasions:
    """Those that span the days of the `counted` photos, but for any that seem misdated.

    The `others` widen the span where they lie near it. The `deployed` days are never doubted.
    """
    sizes = Counter(counted)
    if not sizes:
        return Occasions(unit, range(0))
    parts: list[list[date]] = []
    for day in sorted({*sizes, *others}):
        if not parts or (day - parts[-1][-1]).days > _LONG_GAP:
            parts.append([])
        parts[-1].append(day)

    def size(part: list[date]) -> int:
        return sum(sizes[day] for day in part)

    main = max(reversed(parts), key=size)  # The later of two alike: a reset clock goes back.
    first, last, doubtful = main[0], main[-1], None
    at = parts.index(main)
    for part in filter(size, [*parts[at + 1 :], *reversed(parts[:at])]):
        if not any(day in deployed for day in part):
            is_large = size(part) >= _FEW * size(main)
            is_near = max(part[0] - last, first - part[-1]).days <= _LONGEST_GAP
            # Empty months and years cost few columns, so one good sign is enough for them.
            is_believed = (is_large and is_near) if unit == "day" else (is_large or is_near)
            if not is_believed:
                continue
            doubtful = next(day for day in part if sizes[day])
        first, last = min(first, part[0]), max(last, part[-1])
    return Occasions(unit, range(_number(first, unit), _number(last, unit) + 1), doubtful)


def _number(day: date, unit: str) -> int:
    if unit == "day":
        return day.toordinal()
    return day.year * 12 + day.month - 1 if unit == "month" else day.year


def _first_day(number: int, unit: str) -> date:
    if unit == "day":
        return date.fromordinal(number)
    return date(number // 12, number % 12 + 1, 1) if unit == "month" else date(number, 1, 1)
