"""What a person decided stays, through sheets, answers, seasons and failures."""

import contextlib
import csv
import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from reid.catalogue import survey
from reid.catalogue.opening import read_catalogue
from reid.cluster import job, labelling, main, pipeline
from tests.composing import compose
from tests.helpers import ROOT, command, read_csv, read_json, succeed

WHO = np.arange(96) // 12


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("all.npz")


def save(file, keep=slice(None), model=None, **more):
    rng = np.random.default_rng(0)
    columns = {"features": rng.normal(size=(8, 64))[WHO] + 0.5 * rng.normal(size=(96, 64))}
    columns |= {"paths": [f"{n}.jpg" for n in range(96)], "contents": np.arange(96) + 1} | more
    arrays = {name: np.asarray(column)[keep] for name, column in columns.items()}
    np.savez(file, **arrays | ({"model": model} if model else {}))


def cluster(*more, features="all.npz", out="c"):
    main(compose("cluster", [f"features={features}", *more, f"out={out}"]))
    return groups(out)


def groups(out="c"):
    return Counter((int(row["cluster"]), row["name"]) for row in read_csv(f"{out}/clusters.csv"))


def edit(rows, file="c/clusters.csv", **cells):
    table = read_csv(file)
    for row in rows:
        table[row].update(cells)
    with open(file, "w", newline="") as out:
        csv.writer(out).writerows([table[0], *(row.values() for row in table)])


def answers(*rows, file="answers.csv"):
    Path(file).write_text("\n".join(["a,b,answer,name", *rows]))
    return f"answers={file}"


def test_typed_edits_are_obeyed_once_and_scored_identities_bind_nothing():
    save("all.npz", identities=["A"] * 96)
    cluster()
    edit(range(12), name="12.0"), edit([3], cluster="1"), edit([95], cluster="-1", name="Loner")
    expected = {(0, "12.0"): 11, (1, ""): 13, (7, ""): 11, (8, "Loner"): 1}
    first = cluster()
    assert expected.items() <= first.items() and first == cluster() == cluster("known=c", out="d")
    assert [read_csv("d/clusters.csv")[row]["placed_by"] for row in (3, 20)] == ["person", "model"]


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ([([0], {"name": "A"}), ([1], {"name": "B"})], "Give it one name"),
        ([([0], {"name": "A"}), ([12], {"name": "A"})], "both called 'A'"),
        ([([0], {"cluster": "1.5"})], "no whole number"),
    ],
)
def test_an_edit_that_cannot_hold_is_named_and_nothing_is_lost(edits, words):
    cluster()
    for rows, cells in edits:
        edit(rows, **cells)
    typed = Path("c/clusters.csv").read_bytes()
    assert words in command("cluster", "features=all.npz", "out=c").err
    assert Path("c/clusters.csv").read_bytes() == typed


RESAVED = {"007": "7", "982000123456789": "9,82E+14", "Nan": "Nan", "3-12": "12-Mar"}
RESAVED |= {"SEP2": "Sep-02", "2019-04-05": "4/5/2019", "1.5": "01. Mai", "true": "TRUE"}
RENAMED = {"7": "007", "1.1": "1.10", "inf": "Infinity", "3-12": "3-13", "May 2": "June 2"}
RENAMED |= {"Mary 2": "Mary-2", "bella": "BELLA", "12-3": "Bo"}


@pytest.mark.parametrize("changes", [RESAVED, RENAMED])
def test_names_change_by_a_person_and_not_by_a_spreadsheet(changes):
    cluster()
    for number, name in enumerate(changes):
        edit([12 * number], name=name)
    cluster()
    for number, name in enumerate(changes.values()):
        edit(range(12 * number, 12 * number + 12), name=name)
    warned = "'007' to '7'" in succeed("cluster", "features=all.npz", "out=c").err
    kept = changes is RESAVED
    assert list(groups()) == list(enumerate(changes if kept else changes.values()))
    by_hand = sum(row["placed_by"] == "person" for row in read_csv("c/clusters.csv"))
    assert (warned, by_hand) == (kept, 8 if kept else 96)


def test_answers_merge_split_and_name_but_never_reverse_an_edit():
    cluster()
    given = answers("0.jpg,12.jpg,same", "24.jpg,,,Bela")
    assert {(0, ""): 24, (2, "Bela"): 12}.items() <= cluster(given).items()
    edit(range(12, 24), cluster="8"), edit(range(24, 36), name="Bella")
    answers("1.jpg,13.jpg,same", "25.jpg,26.jpg,different", file="more.csv")
    result = succeed("cluster", "features=all.npz", "answers=answers.csv,more.csv", "out=c")
    # Photo 1 was only proposed, so the answer moves it. The rest of the split stands.
    assert {(0, ""): 11, (8, ""): 13, (2, "Bella"): 12}.items() <= groups().items()
    assert "The edit stands" in result.err


def test_a_season_needs_only_its_own_photos_and_no_number_is_used_twice():
    save("old.npz", (WHO < 7) & (np.arange(96) % 3 > 0), model="ours")
    save("new.npz", (WHO == 7) | (np.arange(96) % 3 == 0), model="ours")
    cluster(features="old.npz")
    edit(range(8), name="Bella"), edit(range(48, 56), cluster="5")
    found = cluster("known=c", features="new.npz", out="d")
    assert (found[0, "Bella"], found[6, ""], found[7, ""], found.total()) == (12, 0, 12, 96)
    summary = read_json("d/summary.json")
    assert (
        summary["new_photos"] == sum(row["new"] == "1" for row in read_csv("d/clusters.csv")) == 40
    )
    assert found == cluster("known=c", features="new.npz", out="d")
    edit([0], "d/clusters.csv", cluster="6")
    assert "retired" in command("cluster", "features=new.npz", "out=d").err


def test_files_that_name_no_model_meet_only_where_a_shared_photo_shows_one_model():
    def with_features():
        return len(read_catalogue(Path("c")).features())

    save("old.npz", slice(24, 96))
    cluster(features="old.npz")
    save("new.npz", slice(24))
    assert "names no model" in command("cluster", "features=new.npz", "out=c").err
    assert groups().total() == 72

    save("new.npz", slice(25))
    assert len(cluster(features="new.npz")) == 8 and with_features() == 96

    # The photos in common come after more new ones than are compared.
    rng = np.random.default_rng(1)
    paths, contents = [f"{n}.jpg" for n in range(185, 89, -1)], np.arange(186, 90, -1)
    save("other.npz", features=rng.normal(size=(96, 64)), paths=paths, contents=contents)
    assert cluster(features="other.npz").total() == 186 and with_features() == 96


def test_what_is_slow_to_find_is_found_once(monkeypatch):
    calls = Counter()

    def count(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: calls.update([name]) or function(*given))

    cluster()
    count(pipeline.Analysis, "constrained"), count(pipeline, "take_answers")
    count(labelling, "variants"), count(survey, "counts"), count(job, "conflicts")
    cluster("preview=[0.5]")
    assert calls == {"constrained": 1, "variants": 1, "counts": 1, "conflicts": 1}


def test_another_photo_under_an_old_name_is_new():
    cluster()
    save("other.npz", contents=[999, *range(2, 97)])
    assert (
        cluster(features="other.npz").total() == 97 and read_csv("c/clusters.csv")[0]["new"] == "1"
    )


def test_two_catalogues_with_work_of_their_own_are_merged_and_their_conflict_is_named():
    cluster(), cluster(out="d"), edit([0], name="A"), edit([0], "d/clusters.csv", name="B")
    edit([12], name="C")
    warnings = succeed("cluster", "features=all.npz", "known=c", "out=d").err
    assert "here: Group 0 is called B. Elsewhere: Group 0 is called A." in warnings
    assert {(0, "B"): 12, (1, "C"): 12}.items() <= groups("d").items()


def test_regrouping_leaves_what_was_edited():
    cluster("method.eps=0.01")
    edit([0, 12], cluster="500", name="Bo")
    found = cluster("regroup=true")
    assert found[500, "Bo"] == 2 and len(found) <= 10
    assert [read_csv("c/clusters.csv")[row]["cluster"] for row in (0, 12)] == ["500"] * 2


def test_of_three_answers_on_one_pair_the_last_counts_and_a_repeated_file_does_not():
    apart = cluster()
    for day, word in enumerate(["different", "same", "different"]):
        found = cluster(answers(f"0.jpg,12.jpg,{word}", file=f"{day}.csv"))
        assert (found == apart) == (word == "different")
    assert cluster("answers=1.csv") == apart


def test_a_later_season_is_a_recapture_only_once_it_is_confirmed():
    for number in range(96):
        tags = Image.Exif()
        month = "10" if number % 12 == 11 else "04"
        tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = (
            f"2025:{month}:01 08:00:00"
        )
        Image.new("RGB", (8, 8)).save(f"{number}.jpg", exif=tags)
    save("spring.npz", np.arange(96) % 12 < 11)
    cluster(features="spring.npz")
    cluster()
    edit([11], status="confirmed")
    cluster("occasion=month")
    captures = [(row["2025-04"], row["2025-10"]) for row in read_csv("c/captures.csv")]
    assert captures == [("1", "1")] + [("1", "0")] * 7
    statuses = Counter(row["status"] for row in read_csv("c/sightings.csv"))
    summary = read_json("c/summary.json")
    assert statuses == {"confirmed": 1, "proposed": 95} == +Counter(summary["status"])
    assert (summary["captures"]["left_out_unchecked"], summary["new_photos"]) == (7, 7)


def test_a_write_that_stops_at_any_moment_leaves_the_old_catalogue_or_the_new(monkeypatch):
    save("old.npz", WHO < 7), cluster("catalogue=true", features="old.npz", out="first")
    calls, seen, real = [0], set(), {name: getattr(os, name) for name in ("fsync", "replace")}

    def counting(name, moment):
        def call(*arguments, **options):
            calls[0] += 1
            if calls[0] >= moment:
                raise KeyboardInterrupt
            return real[name](*arguments, **options)

        return call

    for moment in range(1, 21):
        out, calls[0] = Path(shutil.copytree("first", f"c{moment}")), 0
        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            for name in real:
                patch.setattr(os, name, counting(name, moment))
            cluster(out=out)
        seen.add(count := len(read_catalogue(out).photos()))
        assert groups(out).total() == read_json(out / "summary.json")["images"] == count
        assert ("95.jpg" in (out / "catalogue.html").read_text()) == (count == 96)
    assert seen == {84, 96}


def test_a_filled_in_sheet_of_questions_survives_and_is_read_back():
    succeed("review", "features=all.npz", "questions=4", "out=r")
    edit(range(4), "r/questions.csv", answer="same")
    succeed("review", "features=all.npz", "questions=4", "out=r")
    assert [row["answer"] for row in read_csv("r/questions.csv")][:5] == ["same"] * 4 + [""]
    assert len(cluster("answers=r/questions.csv")) < 8


def test_sightings_and_captures_from_exif():
    for number, day in ((0, "03:01"), (1, "04:09"), (12, "04:20")):
        tags = Image.Exif()
        tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2025:{day} 08:30:00"
        tags.get_ifd(ExifTags.IFD.GPSInfo).update({1: "S", 2: (25, 30, 0), 3: "E", 4: (31, 0, 0)})
        Image.new("RGB", (8, 8)).save(f"{number}.jpg", exif=tags)
    cluster("occasion=month")
    seen = next(row for row in read_csv("c/sightings.csv") if row["time"])
    assert [seen[key] for key in ("time", "latitude")] == ["2025-03-01T08:30:00", "-25.5"]
    captures = [[row["2025-03"], row["2025-04"]] for row in read_csv("c/captures.csv")]
    assert captures[:3] == [["1", "1"], ["0", "1"], ["0", "0"]]


@pytest.mark.parametrize("old", ["2a6a980", "8959911", "25e7aca"])
def test_a_catalogue_of_an_earlier_release_opens_whole(old):
    sheet = shutil.copytree(ROOT / "tests" / "stored" / "catalogues" / old, "old") + "/clusters.csv"
    before = [(row["cluster"], row.get("name", "")) for row in read_csv(sheet)]
    cluster("known=old")
    assert [(row["cluster"], row["name"]) for row in read_csv("c/clusters.csv")] == before


def test_the_file_that_an_earlier_release_s_page_saved_gives_what_it_gave_then():
    old = shutil.copytree(ROOT / "tests" / "stored" / "catalogues" / "25e7aca", "c")
    cluster(f"answers={old}/answers.csv")
    now, then = (read_csv(f"{old}/{name}") for name in ("clusters.csv", "after_answers.csv"))
    for column in ("content", "cluster", "name", "placed_by"):
        assert [row[column] for row in now] == [row[column] for row in then]
