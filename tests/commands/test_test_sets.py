"""Training on VehicleID's layout, and scoring one run on several test sets."""

import shutil

import pytest
from PIL import Image

from tests.helpers import TINY, command, fit, market_rows, read_csv, read_json, succeed


@pytest.fixture(scope="module")
def root(market, tmp_path_factory):
    """The `market` fixture, and beside it the same figures in VehicleID's layout."""
    root = tmp_path_factory.mktemp("sets")
    shutil.copytree(market, root / "Market")
    home = root / "VehicleID_V1.0"
    (home / "image").mkdir(parents=True)
    (home / "train_test_split").mkdir()
    for at, (path, identity, _, split) in enumerate(market_rows(market)):
        Image.open(path).save(home / "image" / f"{at:07}.jpg")
        name = "train_list.txt" if split == "train" else "test_list_800.txt"
        with open(home / "train_test_split" / name, "a") as file:
            file.write(f"{at:07} {identity}\n")
    return root


def evaluated(out, *arguments):
    succeed("evaluate", *arguments, f"out={out}")
    return read_json(out / "metrics.json")


def test_training_and_evaluation_average_the_same_ten_draws(root, tmp_path):
    run = tmp_path / "run"
    arguments = ["+dataset=vehicleid", f"dataset.root={root}", *TINY]
    final = fit(arguments, run, "train.epochs=1", "train.steps=1", "seed=3")["final"]
    assert (final["draws"], final["queries"]) == (10, 66) and final["mAP_std"] > 0
    metrics = evaluated(tmp_path / "scores", f"run={run}")
    assert {key: metrics[key] for key in final} == pytest.approx(final)
    assert (metrics["dataset"], metrics["variant"]) == ("vehicleid", "800")

    first = evaluated(tmp_path / "first", f"run={run}", "draws=1")
    fixed = evaluated(tmp_path / "fixed", f"run={run}", "draws=0")
    assert first["mAP"] == pytest.approx(fixed["mAP"]) and first["mAP"] != metrics["mAP"]
    refused = command("evaluate", f"run={run}", "threshold=0.5", f"out={tmp_path}")
    assert refused.status == 2 and "draws=0" in refused.err


def test_several_test_sets_score_as_each_does_alone(run, root, market, tmp_path):
    mine = tmp_path / "my list é.csv"
    rows = [*market_rows(market), ("gone.png", "0013", "1", "gallery")]
    mine.write_text("\n".join(["path,who,camera,split", *map(",".join, rows)]))
    given = [f"run={run}", f"dataset.root={root}"]
    metrics = evaluated(
        tmp_path, *given, f"tests=[vehicleid:800,market,{mine}]", "dataset.columns.identity=who"
    )
    tests = metrics["tests"]
    assert list(tests) == ["vehicleid:800", "market", str(mine)]
    alone = evaluated(tmp_path / "alone", *given, "+dataset=vehicleid")
    assert metrics == alone | {"tests": tests} and tests["vehicleid:800"]["mAP"] == alone["mAP"]
    final = read_json(run / "summary.json")["final"]
    assert tests["market"]["mAP"] == tests[str(mine)]["mAP"] == pytest.approx(final["mAP"])
    assert len(read_csv(tmp_path / "test-3" / "unreadable.csv")) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tests=[market,personx]"], "holds no PersonX"),
        (["tests=[market,makret]"], "makret is neither a file"),
        (["tests=vehicleid:900"], "no variant 900"),
        (["tests=[]"], "empty entry"),
        (["tests=[market]", "+dataset=msmt"], "Leave out +dataset="),
        (["tests=[market]", "run=null", "features=f.npz"], "Give run=DIR"),
    ],
)
def test_a_wrong_test_set_stops_it_before_any_is_scored(run, root, tmp_path, arguments, message):
    result = command(
        "evaluate", f"run={run}", f"dataset.root={root}", *arguments, f"out={tmp_path}"
    )
    assert result.status == 2 and message in result.err
    assert "Scoring" not in result.out + result.err
