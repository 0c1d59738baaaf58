"""The app goes on from where it was, whatever has become of its photos and its training."""

import io
import json
import shutil
import time
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from reid.app import application, sources, updating
from reid.app.plan import Plan, PlanFile, Run
from reid.catalogue.database import FILE_NAME, Database
from reid.model.files import load_model, weights_sha256
from reid.support.devices import CPU
from reid.support.errors import UserError
from reid.support.runs import read_config
from tests.app import kit
from tests.helpers import read_csv


def forbid_embedding(monkeypatch):
    for module in ("reid.app.updating", "reid.cli.grouping", "reid.cluster.enrolling"):
        monkeypatch.setattr(f"{module}.embed_files", None)


def members_by_number(places):
    return {number: {id for id in places if places[id] == number} for number in places.values()}


def test_a_restart_embeds_and_regroups_nothing(out, trainings, monkeypatch):
    before = read_csv(out / "clusters.csv")
    forbid_embedding(monkeypatch)
    monkeypatch.setattr("reid.catalogue.proposals.take_labels", None)
    with kit.started(out) as site:
        status = site.rest()
        assert (status["state"], status["problems"]) == ("finished", [])
        assert status["questions"] and not any(status["unavailable"].values())
    after = read_csv(out / "clusters.csv")
    assert [row["cluster"] for row in after] == [row["cluster"] for row in before]
    assert not trainings.started


def test_a_folder_of_version_1_opens_whole(out, trained, trainings, monkeypatch):
    first = ["+dataset=folder", f"dataset.root='{trained / 'photos'}'", "preset=people"]
    second = ["+dataset=csv", f"dataset.root='{out / 'runs' / '1' / 'photos.csv'}'"]
    kept = {"photos": str(trained / "photos"), "format": "folder", "preset": "people"}
    kept |= {"small": True, "training": kit.TRAINING, "paused": True, "pid": 7}
    old = {"format_version": 1, "hardware": ["device=cpu"], "added": True, "runs": [first, second]}
    (out / "app.json").write_text(json.dumps(old | kept))
    plan = PlanFile(out).now
    assert {key: getattr(plan, key) for key in kept} == kept
    assert plan.runs == [
        Run(id="1", arguments=first, preset="people", training=kit.TRAINING),
        Run(id="2", arguments=second, preset="people", training=kit.TRAINING, is_listed=True),
    ]

    database = Database(out / FILE_NAME)
    database.run("DELETE FROM facts WHERE name = ?", updating.GROUPED_BY)
    database.close()
    (out / "encoder.safetensors").unlink()
    forbid_embedding(monkeypatch)
    with kit.started(out) as site:
        assert site.rest()["problems"] == [] and site.app.updater.snapshot.encoder
    assert PlanFile(out).now.runs == plan.runs and not trainings.started

    (out / "app.json").write_text('{"format_version": 3}')
    with pytest.raises(UserError, match="Upgrade reid"):
        PlanFile(out)


def test_train_on_has_the_model_and_every_photo_camera_and_track(tmp_path):
    rows = []
    for who in range(8):
        folder = kit.photos(tmp_path / ("trap#2" if who < 3 else "trap1"), [who], range(4))
        labels = {"Site": f"gate{who % 2}", "track": f"t{who}"}
        box = {"x": 1, "y": 2.5, "w": 14, "h": 28}
        rows += [{"File": path, **labels, **box} for path in sorted(folder.glob(f"{who}_*"))]
    own = ["dataset.columns.path=File", "dataset.columns.camera=Site", "optim.lr=0.0001"]
    out, listing = tmp_path / "out", kit.write_rows(tmp_path / "list.csv", rows)
    with kit.started(out, listing, training=kit.TRAINING + own) as site:
        assert site.post("folders", kit.photos(tmp_path / "autumn", shots=[100]))["new"] == 8
        places, described = site.places(), site.catalogue.photos()
        assert site.train()["problems"] == []
        then, now = members_by_number(places), members_by_number(site.places())
        unchanged = [number for number, members in then.items() if members in now.values()]
        assert len(unchanged) > 2 and all(then[number] == now[number] for number in unchanged)
        for then, now in zip(described, site.catalogue.photos(), strict=True):
            assert (then.path, then.camera, then.track) == (now.path, now.camera, now.track)
        assert site.catalogue.database.fact("model") == weights_sha256(
            load_model(out / "runs/2", CPU)
        )
    config, table = read_config(out / "runs/2"), np.load(out / "runs/2/table.npz")
    assert (config["model"]["weights"], config["optim"]["lr"]) == (str(out / "runs/1"), 0.0001)
    assert sorted(table["paths"]) == sorted(photo.path for photo in described)
    assert sorted(np.bincount(table["tracks"] + 1)) == [4] * 8 + [8]
    assert set(table["cameras"]) == {"gate0", "gate1", ""}


def test_a_video_s_frames_and_tracks_last_through_a_season(tmp_path):
    av = pytest.importorskip("av")
    with av.open(str(tmp_path / "gate.mp4"), "w") as file:
        stream = file.add_stream("mpeg4", 10, bit_rate=10**7)
        stream.width, stream.height = 64, 32
        for shot in range(12):
            scene = Image.fromarray(np.hstack([kit.figure(who, shot) for who in range(4)]))
            file.mux(stream.encode(av.VideoFrame.from_image(scene)))
        file.mux(stream.encode(None))
    boxes = [f"{t},{who},{16 * who},0,16,32,1" for t in range(1, 13) for who in range(4)]
    (tmp_path / "gate.txt").write_text("\n".join(boxes))
    with kit.started(out := tmp_path / "out", tmp_path / "gate.mp4") as site:
        places = site.places()
        site.post("folders", kit.photos(tmp_path / "autumn", [9], range(3)))
        assert site.train()["problems"] == [] and places.items() <= site.places().items()
        with zipfile.ZipFile(io.BytesIO(site.get("export/catalogue.zip"))) as archive:
            assert len(archive.read("mot/gate.txt").splitlines()) == len(boxes)
    table = np.load(out / "runs/2/table.npz")
    in_video = ["#frame=" in path for path in table["paths"]]
    assert (sum(in_video), len(in_video)) == (len(places), len(places) + 3)
    assert set(table["tracks"][in_video]) == {0, 1, 2, 3}


def test_a_season_is_read_with_the_settings_of_the_first(tmp_path):
    def season(name, first_shot):
        (folder := tmp_path / name).mkdir()
        images, boxes = [], []
        for n in range(12):
            scene = Image.new("RGB", (32, 32))
            for kind, left in ((1, 0), (2, 16)):
                scene.paste(kit.figure(100 * kind + n % 3, first_shot + n), (left, 0))
                box = {"image_id": n, "category_id": kind, "bbox": [left, 0, 16, 32]}
                boxes.append({"id": len(boxes), **box})
            scene.save(folder / f"{n}.png")
            images.append({"id": n, "file_name": f"{n}.png", "width": 32, "height": 32})
        kinds = [{"id": 1, "name": "lynx"}, {"id": 2, "name": "fox"}]
        coco = {"images": images, "annotations": boxes, "categories": kinds}
        (folder / "boxes.json").write_text(json.dumps(coco))
        return folder / "boxes.json"

    training = [*kit.TRAINING, "dataset.classes=[lynx]", "train.epochs=0"]
    with kit.started(tmp_path / "out", season("spring", 0), training=training) as site:
        assert site.post("folders", season("autumn", 100))["new"] == 12
        assert site.post("folders", kit.photos(tmp_path / "crops", [7], [0, 1]))["new"] == 2
        assert "does not exist" in site.post("folders", tmp_path / "winter", 400)["error"]
        assert site.rest()["counts"]["waiting"] == 14


def test_a_season_that_is_read_otherwise_says_so_and_hides_no_fault(tmp_path):
    folder = kit.photos(tmp_path / "autumn", [0], [0, 1])
    yolo = Plan(photos=str(tmp_path), format="yolo")
    assert "read as folder" in sources.later_season(yolo, folder).note
    (folder / "0_0.txt").write_text("0 0.5 0.5 wide high")
    with pytest.raises(UserError, match=r"0_0\.txt"):
        sources.later_season(yolo, folder)

    own = ["dataset.columns.path=File", "dataset.ignore=[identity,Remarks]"]
    listing = kit.write_rows(folder / "list.csv", [{"path": "0_0.png", "identity": "Guess"}])
    season = sources.later_season(Plan(photos="first.csv", training=own), listing)
    assert "only usual names" in season.note and not season.named


def test_an_export_has_no_picture_of_a_replaced_photo(site, tmp_path):
    site.post("folders", autumn := kit.photos(tmp_path / "autumn", [0], [100]))
    id = site.photo("0_100").id
    kit.figure(5, 99).save(autumn / "0_100.png")
    with zipfile.ZipFile(io.BytesIO(site.get("export/catalogue.zip"))) as archive:
        page = archive.read("catalogue.html").decode()
    assert f'"{id - 1}": "/9j/' in page and f'"{id}": "/9j/' not in page


def test_a_list_that_is_gone_costs_no_other_its_names(site, tmp_path):
    for who in (20, 21):
        rows = [{"path": kit.photos(tmp_path, [who], [0]) / f"{who}_0.png", "identity": f"C{who}"}]
        site.post("folders", kit.write_rows(tmp_path / f"{who}.csv", rows))
    (tmp_path / "20.csv").unlink()
    site.post("names", True)
    assert site.name_of("21_0") == "C21" and "20.csv are not taken" in site.rest()["notes"][0]


def test_moved_photos_are_found_again(paused, tmp_path, trainings):
    out, photos = paused / "out", paused / "photos"
    with kit.started(out) as site:
        site.send(site.naming("0_0", "Anna"))
        places = site.places()

    moved = photos.rename(tmp_path / "moved")
    with kit.started(out) as site:
        assert site.rest()["lost"] == 48
        assert "Anna" in {row["name"] for row in site.export("sightings.csv")}
        assert "Say where they are" in site.train()["problems"][0]
        other = kit.photos(tmp_path / "other", [20], [0])
        assert "None of the photos" in site.post("moved", other, 400)["error"]
        assert site.post("moved", moved)["words"] == "Found 48 photos there."
        assert site.rest()["lost"] == 0 and site.places() == places

    again = moved.rename(tmp_path / "again")
    with kit.started(out, again) as site:
        assert site.photo("0_0").path == str(again / "0_0.png") and site.name_of("0_0") == "Anna"
        assert (site.rest()["problems"], site.rest()["photos"]) == ([], str(again))
    assert trainings.started[-1][0] == f"resume='{out / 'runs' / '1'}'"


def test_a_folder_that_moves_is_missed_and_no_training_hides_what_it_lacks(
    site, out, tmp_path, trainings, monkeypatch
):
    site.post("folders", autumn := kit.photos(tmp_path / "autumn", shots=[100]))
    site.rest()
    moved = autumn.rename(tmp_path / "moved")
    soon = SimpleNamespace(monotonic=lambda: time.monotonic() + 10)
    monkeypatch.setattr(application, "time", soon)
    status = site.rest()
    assert status["missing"].startswith(f"8 of 56 photos cannot be found, such as {autumn}")
    assert status["button"] == "Train on without 8 missing photos"
    assert [row["problem"] for row in site.export("missing.csv")] == ["its file is not there"] * 8

    trainings.are_cut_short = True
    assert "uses 48 of 56 photos" in site.train()["unseen"][0]
    site.post("moved", moved)
    status = site.train()  # Resuming would go on without them.
    assert (status["missing"], status["unseen"], status["problems"]) == ("", [], [])
    assert len(np.load(out / "runs/3/table.npz")["paths"]) == 56


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_training_whose_photo_changed_begins_anew(paused, is_replaced):
    out, photos = paused / "out", paused / "photos"
    with kit.started(out) as site:
        site.send(site.naming("0_0", "Anna"))
        old = site.photo("0_0").id
    PlanFile(out).change(paused=False)  # As if the app had been killed.
    (photos / "0_0.png").unlink()
    if is_replaced:
        kit.figure(5, 99).save(photos / "0_0.png")

    with kit.started(out) as site:
        status = site.rest()
        assert (status["state"], status["problems"]) == ("finished", [])
        assert site.catalogue.photo(old).status == "confirmed" and site.name_of("0_1") == "Anna"
        assert bool(site.catalogue.photo(old).missing) == is_replaced
        if is_replaced:
            assert site.photo("0_0").waiting and site.name_of("0_0") != "Anna"
    assert read_config(out / "runs/2")["model"]["weights"] == str(out / "runs/1/last.safetensors")


def test_an_empty_folder_and_a_wrong_preset_are_put_right(tmp_path):
    out, empty = tmp_path / "out", kit.photos(tmp_path / "empty", [])
    with kit.started(out, empty, preset=None) as site:
        assert site.rest()["state"] == "preset"
        site.post("preset", "vehicles")
        status = site.rest()
        assert status["state"] == "stopped" and str(empty) in status["problems"][0]
        assert all(status["unavailable"].values())
        site.post("moved", kit.photos(tmp_path / "photos"))
        assert site.rest()["counts"]["photos"] == 48
        site.send(site.naming("0_0", "Anna"))
    with kit.started(out, empty, preset="animals") as site:
        status = site.rest()
        assert (status["state"], status["notes"], site.name_of("0_0")) == ("finished", [], "Anna")
    config = read_config(out / "runs/2")
    assert (config["dataset"]["preset"], config["model"]["weights"]) == ("animals", None)


def test_a_refused_command_leaves_the_plan_as_it_was(out, tmp_path):
    before = PlanFile(out).now
    for mistake in ({"photos": tmp_path / "nowhere"}, {"training": ["train.epocs=1"]}):
        with pytest.raises(UserError), kit.started(out, **mistake):
            pass
    assert PlanFile(out).now == before


def test_the_catalogue_alone_is_enough(out, tmp_path, trainings):
    (alone := tmp_path / "alone").mkdir()
    shutil.copy(out / FILE_NAME, alone)
    database = Database(alone / FILE_NAME)
    database.run("UPDATE photos SET path = '/gone' || path")
    database.close()
    with kit.started(alone) as site:
        status = site.rest()
        assert (status["state"], status["problems"], status["lost"]) == ("idle", [], 48)
        assert status["questions"] and status["unavailable"]["who"]
        site.send(site.naming("0_0", "Anna"))
        assert site.get("api/groups")["groups"] and site.app.ranker().for_photo(0)
        with zipfile.ZipFile(io.BytesIO(site.get("export/catalogue.zip"))) as archive:
            archive.extractall(tmp_path / "sent")
    expected = {"catalogue.html", "clusters.csv", "sightings.csv", "captures.csv", "summary.json"}
    assert {path.name for path in (tmp_path / "sent").iterdir()} >= expected
    with kit.started(tmp_path / "sent") as site:
        assert site.name_of("0_0") == "Anna"
    assert not trainings.started


def test_features_of_two_models_never_meet(paused, tmp_path):
    out, photos = paused / "out", paused / "photos"
    with kit.started(out) as site:
        assert site.catalogue.database.fact("model").startswith("table ")
        places, data = site.places(), (photos / "3_2.png").read_bytes()
        upload = site.app.identify(data, "x.png")
        assert upload.photo == site.photo("3_2").id and site.places() == places
        assert site.get(f"api/who/{site.post('api/who', data)['token']}")["candidates"]
        site.post("folders", kit.photos(tmp_path / "autumn", shots=[100]))
        status = site.rest()
        assert status["state"] == "paused" and places.items() <= site.places().items()
        assert "does not learn from the 8 photos" in status["unseen"][0]

        # A newer table lacks the added photos, so the checkpoint's encoder stands in for it.
        table = dict(np.load(out / "runs/1/table.npz"))
        np.savez(out / "runs/1/table.npz", **table | {"features": -table["features"]})
        assert site.rest()["problems"] == []
        features = site.catalogue.features()
        assert len(features) == 56 and features[upload.photo] @ upload.feature > 0.99
        best = upload.ranker.for_image(upload.path, upload.feature)[0]
        assert best.photo == upload.photo and best.similarity > 0.99


def test_a_list_s_names_are_asked_about_once(tmp_path, trainings):
    paths = sorted(kit.photos(tmp_path / "photos").iterdir())
    rows = [{"path": p, "identity": f"Cow{p.name[0]}" if p.name < "6" else ""} for p in paths]
    out = tmp_path / "out"
    with kit.started(out, kit.write_rows(tmp_path / "list.csv", rows)) as site:
        assert (site.rest()["state"], site.rest()["named"]) == ("names", 36)
        assert not trainings.started
        site.post("names", True)
        assert site.rest()["counts"]["confirmed"] == 36 and site.name_of("2_0") == "Cow2"
        site.send(site.naming("2_0", "Bella"))
        assert site.train()["named"] == 0 and site.name_of("2_5") == "Bella"
    assert read_config(out / "runs/1")["train"]["labels"]
    assert len(np.load(out / "runs/1/table.npz")["paths"]) == 48
    used = (out / "runs/2/answers_used.json").read_text()
    assert "Bella" in used and "Cow2" not in used
