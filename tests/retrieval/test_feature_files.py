import numpy as np
import pytest

from reid import UserError
from reid.retrieval.features import Features, load_features
from reid.retrieval.gallery import add_to_index
from reid.support.formats import FEATURES, Format

ROWS = np.eye(3, dtype=np.float32)
NEW_IMAGE = Features(ROWS[2:], paths=np.array(["c.jpg"]), identities=np.array([9]))


@pytest.fixture
def old_file(tmp_path, monkeypatch):
    """A file of today's version, read by a later release that has renamed two of its arrays."""
    path = tmp_path / "old.npz"
    np.savez(
        path, format_version=FEATURES.version, rows=ROWS[:2], paths=["a.jpg", "b.jpg"], who=[7, 8]
    )

    def rename(arrays):
        arrays["features"] = arrays.pop("rows")
        arrays["identities"] = arrays.pop("who")

    monkeypatch.setattr("reid.retrieval.features.FEATURES", Format((*FEATURES.migrations, rename)))
    return path


def test_a_migration_is_applied_to_a_feature_file(old_file):
    loaded = load_features(old_file)
    assert np.array_equal(loaded.features, ROWS[:2])
    assert loaded.identities.tolist() == [7, 8]


def test_a_migration_is_applied_to_an_index_once(old_file):
    add_to_index(old_file, NEW_IMAGE)
    with np.load(old_file) as file:
        assert file["format_version"] == FEATURES.version + 1
    assert load_features(old_file).identities.tolist() == [7, 8, 9]


def test_another_tools_python_objects_are_passed_over_but_never_overwritten(tmp_path):
    path = tmp_path / "theirs.npz"
    np.savez(path, features=ROWS[:2], paths=["a.jpg", "b.jpg"], notes={"made by": "another tool"})
    assert len(load_features(path)) == 2
    with pytest.raises(UserError, match="also holds notes"):
        add_to_index(path, NEW_IMAGE)


def test_times_are_kept_whole_and_an_index_fills_in_the_unknown(tmp_path):
    path, times = tmp_path / "index.npz", np.array([1_740_817_800.5, np.nan])
    Features(ROWS[:2], paths=np.array(["a.jpg", "b.jpg"]), times=times).save(path)
    add_to_index(path, NEW_IMAGE)
    written = path.stat().st_ino
    index = add_to_index(path, NEW_IMAGE)
    np.testing.assert_array_equal(index.take(np.array([2, 0])).times, times[::-1])
    assert path.stat().st_ino == written


def test_times_from_another_tool_are_checked(tmp_path):
    def loaded(times):
        np.savez(tmp_path / "other.npz", features=ROWS, times=times)
        return load_features(tmp_path / "other.npz").times

    dates = np.array(["1970-01-02", "NaT", "1970-01-01"], "datetime64[ns]")
    np.testing.assert_array_equal(loaded(dates), [86_400, np.nan, 0])
    assert loaded([1, 2, 3]).dtype == np.float64 and loaded([np.nan] * 3) is None
    for bad in ([1, 2], [1, 2, np.inf], ["1", "2", "noon"]):
        with pytest.raises(UserError, match="`times`"):
            loaded(bad)
