"""A sweep's table: a row for each choice of settings, with means and spreads over its seeds."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from reid.pages.figures import MAP, Figure
from reid.telemetry.sweeps import Job

_METHOD = "method._target_"  # The setting that says which method a run has.
# Jobs that differ only in these share a row. All but the seed steer the command, and not the run.
_NOT_COMPARED = ("seed", "out", "resume", "trust", "in_stopped_sweep")
# The settings that choose the images on which a run is scored.
_TEST_SET = tuple(
    f"dataset.{key}" for key in ("name", "variant", "root", "every", "offset", "holdout")
)

Settings = dict[str, Any]  # By dotted key.


class Spread(NamedTuple):
    mean: float
    deviation: float | None  # The sample's standard deviation. One value has none.

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None)

    def shown(self, figure: Figure, sign: str = "±") -> str:
        mean = figure.shown(self.mean)
        if self.deviation is None:
            return mean
        return f"{mean} {sign} {figure.shown(self.deviation, beside=self.mean)}"


@dataclass
class Row:
    values: Settings  # Of the settings that the sweep varies. One that the jobs lack is left out.
    jobs: list[Job]
    is_best: bool = False

    @cached_property
    def counted(self) -> list[Job]:
        """The finished jobs. A seed counts once, though a tuner may have drawn it again."""
        by_seed: dict[int, Job] = {}
        for job in self.jobs:
            if job.run and job.is_finished:
                by_seed.setdefault(job.run.settings["seed"], job)
        return list(by_seed.values())

    @property
    def unfinished(self) -> list[Job]:
        return [job for job in self.jobs if not job.is_finished]

    @property
    def seeds(self) -> str:
        """How many seeds its figures are taken over, and of how many if some are missing."""
        count = len(self.counted)
        return f"{count} of {count + len(self.unfinished)}" if self.unfinished else str(count)

    def spread(self, figure: Figure) -> Spread | None:
        values = [figure.of(job.summary) for job in self.counted]
        known = [value for value in values if value is not None]
        return Spread.of(known) if known else None

    @property
    def score(self) -> float:
        """The mean mAP, by which rows are ranked, or 0 if there is none."""
        spread = self.spread(MAP)
        return spread.mean if spread else 0.0

    def words(self, key: str) -> str:
        """What its summaries say under this key, such as "high/low" for "reliability"."""
        return "/".join(sorted({job.summary[key] for job in self.counted if key in job.summary}))


@dataclass
class Comparison:
    varied: list[str]  # The keys of the settings that differ between the rows.
    rows: list[Row]

    @classmethod
    def of(cls, jobs: list[Job]) -> "Comparison":
        """Rows are named by the jobs' arguments, or by their settings if those tell more."""
        arguments = [job.arguments for job in jobs if job.arguments is not None]
        if len(arguments) == len(jobs):
            comparison = cls._by(jobs, arguments, _differing(arguments))
            if not any(_varied_settings(row.jobs) for row in comparison.rows):
                return comparison
        settings = [job.run.settings if job.run else None for job in jobs]
        return cls._by(jobs, settings, _varied_settings(jobs))

    @classmethod
    def _by(
        cls, jobs: list[Job], descriptions: Sequence[Settings | None], varied: list[str]
    ) -> "Comparison":
        rows: dict[str, Row] = {}
        for job, description in zip(jobs, descriptions, strict=True):
            if description is None:  # Nothing is known of it, so it has a row of its own.
                rows[job.name] = Row({}, [job])
                continue
            values = {key: description[key] for key in varied if key in description}
            rows.setdefault(repr(values), Row(values, [])).jobs.append(job)
        comparison = cls(varied, list(rows.values()))
        for ranking in comparison.rankings():
            for row in ranking:  # Rows that tie are all the best.
                row.is_best = len(ranking) > 1 and row.score == ranking[0].score
        return comparison

    def known(self, figures: Iterable[Figure]) -> list[Figure]:
        """Those of the figures that some row has."""
        return [figure for figure in figures if any(row.spread(figure) for row in self.rows)]

    def rankings(self) -> list[list[Row]]:
        """For each test set, the rows that were scored on it, by falling mean mAP."""
        by_test_set = defaultdict(list)
        for row in self.rows:
            if row.spread(MAP):
                by_test_set[_test_set(row.counted[0])].append(row)
        return [sorted(rows, key=lambda row: -row.score) for rows in by_test_set.values()]


def as_text(value: object) -> str:
    """A setting's value, much as it is typed."""
    if isinstance(value, list):
        return f"[{','.join(map(as_text, value))}]"
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)


def _test_set(job: Job) -> tuple[object, ...]:
    assert job.run
    scored = job.summary.get("scored_on"), job.summary["final"].get("queries")
    return (*scored, *(job.run.settings.get(key) for key in _TEST_SET))


def _varied_settings(jobs: list[Job]) -> list[str]:
    """Each method brings its own settings, so those are compared only among runs of one method."""
    settings = [job.run.settings for job in jobs if job.run]
    by_method = defaultdict(list)
    for of_run in settings:
        by_method[of_run[_METHOD]].append(of_run)
    within_a_method = {key for alike in by_method.values() for key in _differing(alike)}
    return [
        key
        for key in _differing(settings)
        if key in within_a_method or key == _METHOD or not key.startswith("method.")
    ]


def _differing(settings: list[Settings]) -> list[str]:
    keys = dict.fromkeys(key for one in settings for key in one if key not in _NOT_COMPARED)
    return [key for key in keys if len({repr(one.get(key)) for one in settings}) > 1]
