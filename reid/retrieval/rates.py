"""What a count of mistakes on labelled images says about the true rate, and what it cannot say."""

import math
from typing import NamedTuple

from reid.support.console import counted

# To measure a rate, so many mistakes must be expected at it. This is the "rule of three".
LEAST_MISTAKES = 3
_Z = 1.96  # Standard errors to either end of a 95% interval.


class Trial(NamedTuple):
    """A bound, tried on labelled images.

    The images of one individual tend to pass or fail together, so certainty comes from the number
    of individuals, and not from that of the comparisons.
    """

    rate: float  # The rate that was asked for.
    mistakes: int
    comparisons: int
    individuals: int
    of_pairs: bool = False  # Whether the rate counts pairs of images, and not queries.
    coverage: float = 1  # The share of the gallery that each image could be compared with.

    @property
    def individuals_needed(self) -> float:
        """How many it takes to measure `rate`. No number will do for a rate of 0."""
        if self.rate == 0:
            return math.inf
        cases = round(LEAST_MISTAKES / rate_within(self.rate, self.coverage), 6)
        if self.of_pairs:  # n individuals make n (n − 1) / 2 pairs.
            return math.ceil((1 + math.sqrt(1 + 8 * cases)) / 2)
        return math.ceil(cases)

    @property
    def measures_rate(self) -> bool:
        return self.individuals >= self.individuals_needed

    @property
    def highest_rate(self) -> float:
        """The upper end of Wilson's 95% interval for the true rate, in the whole gallery."""
        cases = max(1, math.comb(self.individuals, 2)) if self.of_pairs else self.individuals
        share, weight = self.mistakes / self.comparisons, _Z**2 / cases
        margin = math.sqrt(weight * share * (1 - share) + weight**2 / 4)
        highest = min(1, (share + weight / 2 + margin) / (1 + weight))
        return 1 - (1 - highest) ** (1 / self.coverage)

    def in_words(self, mistake: str) -> str:
        """`mistake` names what is counted, as in "false matches"."""
        counts = f"{counted(self.comparisons, 'comparison')} of "
        counts += counted(self.individuals, "individual")
        support = f"the true rate is probably at most {percent(self.highest_rate)}"
        if self.measures_rate:
            return f"There were {self.mistakes:,} {mistake} in {counts}, so {support}."
        words = (
            f"A rate of {percent(self.rate)} {mistake} cannot be measured on {counts}. With "
            f"{self.mistakes:,} among them, they show only that {support}."
        )
        if self.rate == 0:
            return words
        more = self.individuals_needed - self.individuals
        return f"{words} It would take named images of {more:,} more individuals."


def rate_within(rate: float, coverage: float) -> float:
    """The rate of false matches in the share `coverage` of a gallery that gives `rate` in all."""
    return 1 - (1 - rate) ** coverage


def percent(share: float) -> str:
    """With two significant digits, as in 0.01%, 1.5% and 24%."""
    return f"{float(f'{100 * share:.2g}'):g}%"
