"""Edits, answers, colleagues, the folder's tables, and the server's guards."""

import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

from reid.app import address, application
from reid.app.progress import read_progress
from reid.app.server import _listening
from reid.catalogue import events, proposals
from reid.cluster import pipeline
from reid.support.errors import UserError
from reid.support.files import to_json
from tests.app import kit
from tests.helpers import read_csv, read_json, succeed


def test_edits_go_on_while_the_worker_works_and_it_works_once(site, monkeypatch, tmp_path):
    inside, may_go_on, graphs = threading.Event(), threading.Event(), []
    graph_of = pipeline.graph_of

    def slow(*arguments):
        graphs.append(arguments)
        inside.set()
        assert may_go_on.wait(60)
        return graph_of(*arguments)

    monkeypatch.setattr(pipeline, "graph_of", slow)
    autumn = kit.photos(tmp_path / "autumn", shots=[100])
    adding = threading.Thread(target=site.app.add, args=[autumn])
    adding.start()
    try:
        assert inside.wait(60)
        site.answer("0_0", "1_0", "same")
        site.move("2_0")
        assert site.photo("0_0").group_id == site.photo("1_0").group_id
        status = site.get("status")
        assert (status["activity"], status["counts"]["confirmed"]) == ("Adding the photos", 1)
    finally:
        may_go_on.set()
        adding.join()
    assert site.rest()["counts"]["confirmed"] == 1 and len(graphs) == 1
    assert site.photo("0_0").group_id == site.photo("1_0").group_id


def test_questions_are_renewed_and_the_last_answer_counts(site, monkeypatch):
    monkeypatch.setattr(application.Updater, "_update", None)
    first = site.app.questions()[0]
    a, b = (os.path.basename(site.catalogue.photo(id).path)[:-4] for id in first.pair)
    before = None
    for word in ("different", "same", "different"):
        site.answer(a, b, word, before)
        before = word
        assert site.rest()["problems"] == []
        assert (site.photo(a).group_id == site.photo(b).group_id) == (word == "same")
        assert first.pair not in {question.pair for question in site.app.questions()}


def test_start_says_how_right_the_groups_are_once_the_review_is_answered(site):
    assert "36 more answers" in site.rest()["trust"]
    for question in site.app.questions()[:12]:
        a, b = (os.path.basename(site.catalogue.photo(id).path)[:-4] for id in question.pair)
        site.answer(a, b, "same" if a.split("_")[0] == b.split("_")[0] else "different")
    trust, estimate = site.rest()["trust"], site.app.figures()["estimate"]
    assert 5 <= estimate["same"] + estimate["different"] < 12 and estimate["basis"] in trust


def test_a_stale_page_is_refused_and_an_edit_changes_only_its_photos(site):
    stale = site.naming("0_0", "Anna")
    site.move("0_1", to="1_0")
    site.move("0_1", to="2_0")
    site.move("5_0")
    assert "since it was shown" in site.send(stale, 409)["error"]
    assert site.photo("0_1").group_id == site.photo("2_0").group_id and not site.name_of("0_0")
    lengths = site.catalogue.database.column("SELECT length(event) FROM events ORDER BY position")
    assert len(lengths) == 3 and lengths[2] < lengths[0]


def test_a_colleague_s_decisions_come_in_with_their_conflicts(out, tmp_path):
    theirs = shutil.copytree(out, tmp_path / "theirs")
    with kit.started(theirs) as site:
        site.send(site.naming("0_0", "Luna"))
        site.move("3_0", to="4_0")
        site.post("folders", kit.photos(tmp_path / "autumn", [0], [100, 101]))
        site.move("0_100", to="0_0")
    with kit.started(out) as site:
        site.move("3_0", to="5_0")
        assert "1 conflict to settle" in site.post("answers", theirs)["words"]
        assert site.name_of("0_0") == "Luna" and len(site.get("api/conflicts")["conflicts"]) == 1
        assert site.rest()["counts"]["waiting"] == 1 and site.name_of("0_100") == "Luna"
        assert site.app.ranker().for_photo(site.photo("0_101").id)
        assert "0 new decisions" in site.post("answers", theirs)["words"]
        assert "no catalogue" in site.post("answers", tmp_path, 400)["error"]


def test_the_command_s_answers_wait_for_the_first_groups(trained, tmp_path):
    a, b = (trained / "photos" / f"{stem}.png" for stem in ("0_0", "1_0"))
    answers = kit.write_rows(tmp_path / "answers.csv", [{"a": a, "b": b, "answer": "same"}])
    with kit.started(tmp_path / "out", trained / "photos", answers=[answers]) as site:
        assert site.rest()["notes"] == ["Brought in 1 new decision from answers.csv."]
        assert site.photo("0_0").group_id == site.photo("1_0").group_id


def test_undated_photos_have_no_capture_history_until_a_list_dates_them(site, trained, tmp_path):
    status = site.rest()
    assert not status["dated"] and "No placed photo has a date" in status["captures"]
    refusal = site.request(f"/{kit.ADDRESS.token}/export/captures.csv")
    assert (refusal.status_code, refusal.json["error"]) == (400, status["captures"])
    rows = [{"path": trained / "photos" / "0_0.png", "date": "2024-10-01"}]
    reply = site.post("folders", kit.write_rows(tmp_path / "dates.csv", rows))
    assert reply["new"] == 0 and "Took dates for 1 photo " in reply["words"]
    assert site.rest()["dated"]
    assert [row["2024-10-01"] for row in site.export("captures.csv")].count("1") == 1


def regroup(site, labels):
    """As the end of a training does."""
    ids = [photo.id for photo in site.catalogue.photos()]
    free = proposals.movable(site.catalogue, site.catalogue.photos(), True)
    proposals.take_labels(site.catalogue, ids, np.array(labels), free, True)


def test_poor_proposals_are_warned_of_until_a_person_decides(site):
    def warned():
        return " ".join(site.get("status")["cautions"])

    assert not warned()
    regroup(site, np.arange(48) // 24)  # Two individuals are no cause for alarm.
    assert not warned()
    regroup(site, [0] * 6 + [-1] * 42)
    assert "no group for 42 of the 48 photos" in warned()
    regroup(site, np.maximum(np.arange(48) // 4, 4))
    assert "holds 20 of the 48 photos" in warned()
    site.send(site.naming(Path(site.catalogue.photo(0).path).stem, "Anna"))
    assert not warned()


def test_a_page_from_before_a_regrouping_names_no_photo_that_it_did_not_show(site):
    stale = site.naming("0_0", "Anna")
    shown = {seen.photo for seen in stale.photos}
    regroup(site, [int(id in shown or id % 8 == 0) for id in range(48)])
    assert site.catalogue.group(site.photo("0_0").group_id).size > len(shown)
    assert "other photos" in site.send(stale, 409)["error"] and not site.name_of("0_0")


def test_reid_cluster_on_the_app_s_run_keeps_an_ungrouping_and_a_split(paused, tmp_path):
    with kit.started(out := paused / "out") as site:
        site.send(site.naming("0_0", "Anna"))
        site.move("0_1")
        site.send(events.Edit(id=events.new_id(), group=None, photos=[site.photo("0_2").seen()]))
        expected = {p.path: (site.places()[p.id], p.status) for p in site.catalogue.photos()}
    succeed("cluster", f"run={out / 'runs' / '1'}", f"out={tmp_path / 'other'}")
    rows = read_csv(tmp_path / "other" / "clusters.csv")
    assert {row["path"]: (int(row["cluster"]), row["status"]) for row in rows} == expected
    named = {Path(row["path"]).stem for row in rows if row["name"] == "Anna"}
    assert "0_0" in named and not named & {"0_1", "0_2"}


def test_unchecked_photos_are_marked_and_left_out_of_the_captures(site, tmp_path):
    site.send(site.naming("0_0", "Luna"))
    paths = sorted(kit.photos(tmp_path / "autumn", [0], range(100, 103)).iterdir())
    rows = [{"path": path, "date": "2024-10-01"} for path in paths]
    site.post("folders", kit.write_rows(tmp_path / "autumn.csv", rows))
    dated = [row for row in site.export("sightings.csv") if row["time"]]
    assert [(row["name"], row["status"]) for row in dated] == [("Luna", "proposed")] * 3
    assert {row["2024-10"] for row in site.export("captures.csv?occasion=month")} == {"0"}
    assert "leaves out 3 later" in site.get("status")["captures"]
    site.move("0_100", to="0_0")
    assert site.get("status")["counts"]["waiting"] == 2
    assert [row["name"] for row in site.export("captures.csv") if row["2024-10-01"] == "1"] == [
        "Luna"
    ]


def test_an_upload_is_kept_once_and_under_the_app_s_folder(site, out, tmp_path):
    data = (kit.photos(tmp_path / "new", [0], [100]) / "0_100.png").read_bytes()
    token = site.post("api/who?name=../../cow%231.png", data)["token"]
    assert site.app.keep(token) == site.app.keep(token) == 48
    kept = site.catalogue.photo(48)
    assert kept.waiting and os.path.dirname(kept.path) == str(out / "uploads")
    assert "no image" in site.post("api/who", b"some text", 400)["error"]


def test_the_sheet_is_taken_before_it_is_written_and_kept_if_it_is_wrong(site, out):
    sheet, tables = out / "clusters.csv", site.app.tables

    def type_in(**cells):
        rows = read_csv(sheet)
        rows[0] |= cells
        return kit.write_rows(sheet, rows).read_bytes()

    def problems():
        tables.bring_up_to_date()
        return " ".join(site.get("status")["problems"])

    tables.close()  # So that its thread never reads a half-written sheet.
    type_in(name="Anna")
    site.send(site.naming("1_0", "Bella"))
    assert not problems() and site.name_of("0_0") == "Anna"
    for name in ("clusters.csv", "sightings.csv", "captures.csv"):
        assert {"Anna", "Bella"} <= {row["name"] for row in read_csv(out / name)}
    assert read_json(out / "summary.json")["status"]["confirmed"] >= 7

    typed = type_in(cluster="seven")
    site.send(site.naming("2_0", "Cleo"))
    assert "left as it is" in problems() and sheet.read_bytes() == typed
    assert "Cleo" in {row["name"] for row in read_csv(out / "sightings.csv")}

    (lock := out / ".~lock.clusters.csv#").touch()
    typed = type_in(cluster="-1", name="")
    assert "open in a spreadsheet" in problems() and sheet.read_bytes() == typed
    assert site.photo("0_0").group_id is None
    lock.unlink()
    assert not problems() and "Cleo" in {row["name"] for row in read_csv(sheet)}


def test_only_this_computer_s_own_pages_get_in(site):
    root = f"/{kit.ADDRESS.token}/"
    assert site.request(root).headers["X-Frame-Options"] == "DENY"
    assert site.request("/status").status_code == 403
    assert site.request(f"{root}status", headers={"Host": "example.org"}).status_code == 403
    foreign = {"Origin": "http://example.org"}
    assert site.request(f"{root}training", json="go", headers=foreign).status_code == 403
    for outside in ("pictures/9999/small", "static/../app.json", "export/../catalogue.sqlite"):
        assert site.request(root + outside).status_code == 404
    assert "50 MB" in site.post("api/who", bytes((50 << 20) + 1), 413)["error"]
    for path, body in [("training", "faster"), ("preset", "cows"), ("folders", ""), ("names", 1)]:
        assert site.post(path, body, 400)["error"]


def test_the_address_is_kept_where_only_its_owner_can_read_it(tmp_path):
    with _listening(0, 0) as taken:
        port = taken.getsockname()[1]
        with _listening(0, port) as other:
            assert other.getsockname()[1] != port
        with pytest.raises(UserError, match="cannot be used"):
            _listening(port, 0)
    (out := tmp_path / "out").mkdir()
    first = address.Address(address.last_address(out).token, port)
    address.keep_address(out, first)
    assert address.last_address(out) == first
    assert address.last_address(shutil.copytree(out, tmp_path / "copy")).token != first.token
    if os.name == "posix":
        (out / address.ADDRESS_FILE).chmod(0o644)
        assert address.last_address(out).token != first.token


def test_progress_comes_from_json(tmp_path):
    steps = [{"kind": "step", "step": step, "time": step / 2} for step in (10, 20, 30)]
    metrics = [{"kind": "schedule", "steps": 400}, *steps]
    messages = [("INFO", "data", "48 images"), ("INFO", "", "Hello"), ("ERROR", "", "No room.")]
    messages += [
        ("WARNING", "data", "2 are damaged."),
        *[("WARNING", "", "Give a method.eps.")] * 2,
    ]
    lines = [dict(zip(("level", "topic", "text"), one, strict=True)) for one in messages]
    (tmp_path / "metrics.jsonl").write_text("\n".join(map(to_json, metrics)) + '\n{"kind": "st')
    (tmp_path / "messages.jsonl").write_text("\n".join(map(to_json, lines)))
    progress = read_progress(tmp_path)
    assert (progress.step, progress.steps, progress.seconds_left) == (30, 400, 185)
    assert (progress.found, progress.error) == (["48 images"], "No room.")
    assert (progress.warnings, progress.technical) == (["2 are damaged."], ["Give a method.eps."])
