"""Names, answers and tracks in training."""

import json
import shutil

import pytest

import reid
from reid import UserError
from reid.catalogue.answer_files import read_answer_file
from reid.constraints.answers import Answer
from reid.support.sheets import write_csv
from reid.training.trainer import Trainer
from tests.data.test_boxes import write
from tests.helpers import TINY, fit, market_rows, read_json
from tests.training.test_resume import checkpoints, stop_at


def training_files(market):
    return sorted(market.glob("bounding_box_train/*"))


def test_names_make_the_clusters_only_when_asked(tiny, run, tmp_path):
    named = fit(tiny, tmp_path / "all", "train.labels=true")
    assert {(g["clusters"], g["outliers"]) for g in named["generations"]} == {(12, 0)}
    assert named["weights_sha256"] != read_json(run / "summary.json")["weights_sha256"]
    assert "nmi" not in named["generations"][0]  # Groups that follow the names prove nothing.
    some = fit(tiny, tmp_path / "some", "train.labels=true", "dataset.labelled=0.25")
    assert some["generations"][0]["vouched"] == 36
    with pytest.raises(UserError, match=r"Add train\.labels=true"):
        fit(tiny, tmp_path / "none", "dataset.labelled=0.25")


def test_a_running_training_takes_answers_in_and_a_resume_repeats_them(
    tiny, market, tmp_path, monkeypatch, messages
):
    files, answers, criterion = training_files(market), tmp_path / "answers.csv", Trainer.criterion
    text = f"a,b,answer\n{files[0]},{files[50]},same\n{files[1]},{files[2]},different\n"
    arguments = [*tiny, f"answers={answers}", "refresh.lag=2", "train.epochs=4"]

    def with_a_person(self, features, images):
        if self.step in (1, 5):  # Whole before generation 1 is requested, and cut short before 2.
            answers.write_text(text if self.step == 1 else '"a","b","ans')
        return criterion(self, features, images)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "criterion", with_a_person)
        whole = fit(arguments, tmp_path / "whole")
        assert [g.get("vouched") for g in whole["generations"]] == [None, 2, 2, 2]
        assert "goes on with the 2 answers" in messages.text
        answers.unlink()
        stop_at(11, [*arguments, "checkpoint.every=0.25", "checkpoint.keep=20"], tmp_path / "cut")
    answers.write_text(f"a,b,answer\n{files[7]},{files[99]},same\n")
    for kept in (1, 3):  # Before the first request with answers, and with that one in flight.
        copy = shutil.copytree(tmp_path / "cut", tmp_path / f"cut{kept}")
        for path in checkpoints(copy)[kept:]:
            path.unlink()
        assert reid.fit(f"resume={copy}")["weights_sha256"] == whole["weights_sha256"]
    assert len(json.loads((tmp_path / "whole/answers_used.json").read_text())["changes"]) == 1


def test_answers_as_people_type_them(tmp_path):
    text = "Round 2\nAnswer;A;B;Name\nSame ;x\\1.jpg;2.jpg;\n;3.jpg;4.jpg;\nNO;1.jpg;3.jpg\n"
    file = read_answer_file(write(tmp_path / "a.csv", text + "hm;1.jpg;2.jpg\n;5.jpg;;Bo"))
    (warning,) = file.warnings
    assert [answer for answer, _ in file.answers] == [
        Answer(f"{tmp_path}/x/1.jpg", f"{tmp_path}/2.jpg", "same"),
        Answer(f"{tmp_path}/1.jpg", f"{tmp_path}/3.jpg", "different"),
        Answer(f"{tmp_path}/5.jpg", f"{tmp_path}/5.jpg", "same", "Bo"),
    ]
    assert "line 6" in warning


def test_wrong_answers_are_reported_and_end_nothing(tiny, market, tmp_path, messages):
    a, b, c = training_files(market)[:3]
    rows = [(a, b, "same"), (b, c, "same"), (a, c, "same"), (c, a, "different"), (a, "x", "same")]
    write_csv(tmp_path / "a.csv", ["a", "b", "answer"], rows)
    fit(tiny, tmp_path / "run", f"answers={tmp_path / 'a.csv'}")
    for words in ("later answer counts", "kept apart", "not among these 144"):
        assert messages.text.count(words) == 1


def test_tracks_alone_give_a_score_and_its_limits(market, tmp_path, messages):
    rows = [(p, c, i) for p, i, c, split in market_rows(market) if split == "train"]
    write_csv(tmp_path / "list.csv", ["path", "camera", "track"], rows)
    summary = fit(["+dataset=csv", f"dataset.root={tmp_path / 'list.csv'}", *TINY], tmp_path / "r")
    assert (summary["scored_on"], summary["final"]["queries"]) == ("tracks", 5)
    assert summary["generations"][0]["images"] == 144 - 15
    assert (
        "cannot show" in messages.text and "cannot show" in (tmp_path / "r/report.html").read_text()
    )
