"""A gallery that an earlier release saved opens whole. Never write tests/stored/galleries anew.

v1.gallery saw subjects 0 to 2 in the camera `left` for ten frames, then subjects 2 to 4 in `right`.
Its tracks in `left` have ended. To keep it tiny, its crops are one-hot rows, as in `show`.
"""

import numpy as np
import pytest

import reid
from reid.live.frames import Frame
from reid.live.storing import load_matcher, save_matcher
from reid.support.formats import GALLERY
from reid.support.trees import load_tree
from tests.helpers import ROOT
from tests.live.saved import contents

STORED = ROOT / "tests" / "stored"
V1 = STORED / "galleries" / "v1.gallery"


def show(matcher, camera, time, subjects):
    """`subjects` has each track's subject. Gives their individuals."""
    rows = np.eye(6, dtype=np.float32)[list(subjects.values())]
    boxes = np.array([[100.0 * subject, 0, 20, 50] for subject in subjects.values()])
    answers = matcher.match(Frame(camera, time, list(subjects), boxes), rows, rows)
    return [answer.individual for answer in answers]


def test_a_stored_gallery_opens_with_its_model_and_knows_its_individuals():
    matcher = reid.Gallery.open(V1, STORED / "v5" / "finished", device="cpu")._matcher
    assert show(matcher, "right", 21, {0: 2, 1: 3, 2: 4}) == [3, 4, 5]
    assert show(matcher, "left", 21, {7: 1, 8: 0, 9: 5}) == [2, 1, 6]


def test_the_fields_that_are_saved_today_are_those_of_a_stored_gallery(tmp_path):
    """If this fails, a field was renamed, added or dropped. Add a migration to `GALLERY`."""
    model_hash = load_tree(V1, GALLERY)["model"]
    save_matcher(tmp_path / "again", load_matcher(V1, model_hash), model_hash)
    assert contents(tmp_path / "again") == contents(V1)


def test_a_migration_that_is_added_runs(monkeypatch):
    migrations = (*GALLERY.migrations, lambda tree: tree.update(model="migrated"))
    with pytest.raises(reid.UserError, match="another model"):
        load_matcher(V1, "migrated")
    monkeypatch.setitem(vars(GALLERY), "migrations", migrations)
    assert list(load_matcher(V1, "migrated").cameras) == ["left", "right"]
