"""Time in a catalogue: its stored photos, its candidates and its questions."""

import dataclasses
from datetime import UTC, datetime
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from reid.app import sources
from reid.app.plan import Plan
from reid.app.updating import Updater
from reid.catalogue.opening import new_catalogue
from reid.catalogue.questions import QuestionChooser
from reid.catalogue.ranking import PhotoTimes, Ranker
from reid.cli.grouping import images_in
from reid.cluster.enrolling import enrol, with_the_others
from reid.data.records import Sighting
from reid.support.devices import CPU
from tests.composing import compose
from tests.evidence.test_time import passers_by, timed

DATA = passers_by(60, noise=1.6)
ROWS = np.arange(len(DATA))
SECONDS = 1.7e9 + DATA.times.round()
DATA = dataclasses.replace(
    DATA, paths=np.array([f"/photos/{row}.png" for row in ROWS]), contents=ROWS + 1, model="one"
)


def season(rows, times=SECONDS, dated=True):
    """Images with these `times`, whose list may give the dates of `SECONDS`."""
    images = images_in(dataclasses.replace(DATA, times=times).take(rows))
    for row in rows if dated else ():
        date = datetime.fromtimestamp(SECONDS[row], UTC).isoformat()
        images.sightings[DATA.paths[row]] = Sighting(date)
    return images


def apart(rows):
    """A catalogue in which each photo is a group, and its id is its place in `rows`."""
    catalogue = new_catalogue()
    catalogue.propose({id: f"g{id}" for id in enrol(catalogue, season(rows))})
    return catalogue


EARLIER, LATER, UNKNOWN = ROWS[:4], ROWS[4:8], [np.nan] * 4


@pytest.mark.parametrize(
    ("times", "dated", "expected"),
    [
        (SECONDS, True, [*SECONDS[LATER], *SECONDS[EARLIER]]),
        (None, False, [*UNKNOWN, *SECONDS[EARLIER]]),
        (ROWS * 25.0, True, [*LATER * 25, *UNKNOWN]),
        (ROWS * 25.0, False, [*LATER * 25, *UNKNOWN]),
    ],
    ids=["dates", "no times", "frames of dated photos", "a feature file's numbers"],
)
def test_earlier_photos_have_their_times_unless_the_clock_is_another(times, dated, expected):
    catalogue, images = apart(EARLIER), season(LATER, times, dated)
    whole, _ = with_the_others(catalogue, images, enrol(catalogue, images), None)
    np.testing.assert_array_equal(whole.data.times, expected)


def test_after_a_restart_the_app_ranks_by_time_and_shows_the_looks(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "compose", compose)
    catalogue, plan = apart(ROWS), Plan(training=["graph.marks=false"])
    updater = Updater(tmp_path, SimpleNamespace(now=plan), catalogue, CPU)
    updater.restore()

    def right(ranker):
        found = [(row, ranker.for_photo(row)[0]) for row in range(0, len(DATA), 6)]
        for row, one in found:
            looks = DATA.features[row] @ DATA.features[one.photo]
            assert one.similarity == pytest.approx(looks, abs=1e-3) and one.query is None
        return np.mean([DATA.identities[row] == DATA.identities[one.photo] for row, one in found])

    assert right(updater.snapshot.ranker) > right(Ranker(catalogue, None)) + 0.15


def test_time_makes_the_short_list_and_only_for_photos_of_the_graph(monkeypatch):
    monkeypatch.setattr("reid.catalogue.ranking.SHORT_LIST", 5)
    graph, backwards = timed(DATA), ROWS[::-1]
    catalogue, last = apart(backwards), len(DATA) - 1
    ids = [*backwards[:-1].tolist(), 9999]  # The graph lacks photo 0.
    ranker, by_looks = Ranker(catalogue, None, PhotoTimes(graph.time, ids)), Ranker(catalogue, None)
    for row in range(0, 60, 6):
        sums = graph.features @ graph.features[row] + graph.time(
            torch.tensor([row]), torch.tensor(ROWS)
        )
        expected = [ids[other] for other in sums.argsort(descending=True) if other != row][:5]
        assert [one.photo for one in ranker.for_photo(last - row)] == expected
        assert [one.photo for one in ranker.for_group(f"g{last - row}")] == expected
    assert ranker.for_photo(0) == by_looks.for_photo(0)
    assert ranker.for_image("", DATA.features[0]) == by_looks.for_image("", DATA.features[0])


def test_merges_that_time_speaks_for_are_asked_first():
    def same(graph):
        merges = islice(QuestionChooser(graph, torch.full((len(DATA),), -1)).merges(), 100)
        return np.mean([DATA.identities[one.a] == DATA.identities[one.b] for one in merges])

    graph = timed(DATA)
    assert same(graph) > same(dataclasses.replace(graph, time=None)) + 0.1
