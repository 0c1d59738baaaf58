"""The rows of a list, whether they come from text or from a workbook."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from reid.support.errors import UserError

EARLY_ROWS = 100  # How far into a file its first row is looked for. It was chosen by hand.


class Row(NamedTuple):
    line: int  # Where it begins, counted from 1.
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


@dataclass(frozen=True)
class Worksheet:
    """A sheet of a workbook, with each cell as text."""

    name: str
    rows: list[Row]  # Those that are not blank.
    others: tuple[str, ...] = ()  # The names of the workbook's other sheets.


class LostCell(str):
    """A cell whose true text the workbook does not hold. It does no harm until it is read."""

    problem: str  # With its cure.

    def __new__(cls, text: str, problem: str) -> "LostCell":
        cell = super().__new__(cls, text)
        cell.problem = problem
        return cell


def require_none_lost(place: str, cells: Iterable[str]) -> None:
    for cell in cells:
        if isinstance(cell, LostCell):
            raise UserError(f"{place}: {cell.problem}")
