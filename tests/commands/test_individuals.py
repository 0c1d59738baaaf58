"""A catalogue that is kept, numbers across cameras, and "same or new"."""

import json
import re
import shutil

import numpy as np
import pytest

from tests.data.test_boxes import mot, photos, video, write
from tests.helpers import TINY, clustered, command, fit, read_csv, read_json, succeed


def test_individuals_keep_their_numbers_and_names_as_photos_come_and_move(market, tmp_path):
    home, later = tmp_path / "photos", []
    home.mkdir()
    for at, file in enumerate(sorted(market.glob("bounding_box_train/*"))):
        later.append(file) if at % 6 == 0 else shutil.copy(file, home / f"{at}.png")
    run = fit(["+dataset=folder", f"dataset.root={home}", *TINY], tmp_path / "run")["out"]

    def catalogue(name, *more):
        succeed("cluster", f"run={run}", f"out={tmp_path / name}", *more)
        return {r["content"]: r for r in read_csv(tmp_path / name / "clusters.csv")}

    one = next(row for row in catalogue("a").values() if row["cluster"] != "-1")
    answers = write(
        tmp_path / "a.csv", f"a,b,answer,name,a_content\nold name.png,,,Bo,{one['content']}"
    )
    first = catalogue("a", f"answers={answers}")
    for at, file in enumerate([*later, *home.iterdir()]):
        (shutil.move if file.parent == home else shutil.copy)(file, home / f"new {at}.png")
    for name, known in (("b", "a"), ("c", "b")):
        found = catalogue(name, f"known={tmp_path / known}")
        for content, row in first.items():
            if row["cluster"] != "-1":
                assert [found[content][k] for k in ("cluster", "name")] == [
                    row["cluster"],
                    row["name"],
                ]
    assert len(found) == 144 and found[one["content"]]["name"] == "Bo"
    # Only the named individual is a person's word; the other old groups prove nothing.
    named = sum(row["name"] == "Bo" for row in found.values())
    assert 0 < read_json(tmp_path / "c" / "summary.json")["vouched"] <= named
    assert "has no clusters.csv" in command("cluster", f"run={run}", f"known={home}").err


def test_tracks_that_share_a_frame_never_share_a_number(run, tmp_path):
    """The three subjects of a clip look exactly alike, and no kept boxes of two share a frame."""
    lines = [line for line in mot().split("\n") if int(line[0]) >= int(line[2])]
    video(tmp_path / "in/east.mp4"), photos(tmp_path / "in/west/img1", 30)
    for name in ("east", "west"):
        write(tmp_path / f"in/{name}.txt", "\n".join([*lines, "6,9,1,1,1,1,1,-1,-1,-1"]))
    data = (
        "+dataset=mot",
        f"dataset.root={tmp_path / 'in'}",
        "dataset.stride=3",
        "dataset.mend=false",
    )
    succeed("cluster", f"run={run}", *data, "method.eps=0.9", f"out={tmp_path}")
    rows = read_csv(tmp_path / "tracks.csv")
    for name in ("east", "west"):
        number = {row["track"]: row["individual"] for row in rows if name in row["camera"]}
        assert len(set(number.values())) == 4
        written = (tmp_path / "mot" / f"{name}.txt").read_text().split()
        assert written[:-1] == [f"{line[:2]}{number[line[2]]}{line[3:]}" for line in lines]
    assert len({row["individual"] for row in rows}) < 8
    # The page puts these into words. A clip has clock times, and a folder of frames has none.
    page = (tmp_path / "catalogue.html").read_text()
    shown = json.loads(re.search(r'<script id="data".*?>(.*?)</script>', page)[1])["photos"]
    east, west = (
        [p for p in shown if p["trackTitle"] == t] for t in ("east track 1", "west track 3")
    )
    assert east and all(0 <= photo["seconds"][0] <= photo["seconds"][1] < 1 for photo in east)
    assert (west[0]["frames"][0], west[-1]["frames"][1]) == (3, 6) and "seconds" not in west[0]

    free = "dataset.tracks_apart=false", "method.eps=0.9", f"out={tmp_path}"
    succeed("cluster", f"run={run}", *data, *free)
    east = [row for row in read_csv(tmp_path / "tracks.csv") if "east" in row["camera"]]
    assert len({row["individual"] for row in east}) < 4


@pytest.mark.parametrize(("noise", "low", "high"), [(0.5, 0, 0.05), (2.5, 0.6, 1)])
def test_same_or_new_says_how_many_it_will_miss(run, tmp_path, noise, low, high):
    features, identities, _ = (part.numpy() for part in clustered(0, 900, 128, 100, noise=noise))
    for name, part in (("q", slice(200)), ("g", slice(200, None))):
        columns = {"paths": np.arange(900).astype(str), "identities": identities}
        np.savez(
            tmp_path / name, features=features[part], **{k: v[part] for k, v in columns.items()}
        )
    files = f"query={tmp_path / 'q.npz'}", f"gallery={tmp_path / 'g.npz'}"
    result = succeed("search", f"run={run}", *files, "false_match_rate=0.01", f"out={tmp_path}")
    found = read_json(tmp_path / "search.json")
    assert low <= found["miss_share"] <= high and ("misses most known" in result.err) == (low > 0)
    missed = found["new"] + found["no_sure_match"]
    assert found["miss_share"] == pytest.approx(missed / 200, abs=0.1) and found["new"] < 10


def test_balanced_accuracies_by_hand(tmp_path):
    # Known: A is right twice and once too far, and B is taken for A. Unknown: C is new, D is not.
    angles = np.radians([0, 90, 1, 2, 40, 3, 180, 200, 91])
    np.savez(
        tmp_path / "f.npz",
        features=np.stack([np.cos(angles), np.sin(angles)], 1),
        identities=list("ABAAABCCD"),
        split=["gallery"] * 2 + ["query"] * 7,
    )
    succeed("evaluate", f"features={tmp_path / 'f.npz'}", "threshold=0.9", f"out={tmp_path}")
    found = read_json(tmp_path / "metrics.json")
    assert [found[k] for k in ("BAKS", "BAUS", "geometric_mean")] == pytest.approx(
        [1 / 3, 1 / 2, 6**-0.5]
    )
