"""What the commands make of their arguments, and how they word a mistake."""

import json

import pytest

from reid.cli.config import create_method, training_settings
from reid.cli.launch import compose
from reid.cli.merging import note_or_resume
from reid.cli.restarts import with_restart
from reid.support.errors import UserError
from tests.helpers import METHODS, RECENT_METHODS, TINY, command, succeed


@pytest.mark.parametrize(
    ("name", "argument", "words"),
    [
        ("train", "train.epoch=3", "train.epoch is not a setting here. Did you mean train.epochs?"),
        ("train", "method=x", "method=x is not known. Use one of: camera_proxy,"),
        ("train", "preset=x", "preset=x is not known. Use one of: people,"),
        ("train", "seed=${x}", "seed: Interpolation key 'x' not found"),
        ("train", "+experiment=[cpu,x]", "experiment=x is not known. Use one of: ca_jaccard,"),
        ("train", "sed=1", "sed is not a setting here. Did you mean seed?"),
        ("search", "graph.marks=false", "graph is not a setting here. `python"),
        ("cluster", "model=resnet18", "model is not a setting here. `python"),
        ("embed", "+experiment=cpu", "experiment is not a setting here."),
    ],
)
def test_a_mistake_is_named(name, argument, words):
    with pytest.raises(UserError) as refusal:
        compose(name, [argument])
    assert str(refusal.value).startswith(words)


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("search", ["run=r", "gallery=g", "top=many"], "top=many must be a whole number"),
        ("search", ["run=r", "gallery=g", "per=day"], "per=day is not known"),
        ("embed", ["run=r"], "images is missing"),
        ("cluster", ["features=f.npz", "catalogue=yes please"], "must be true or false"),
        ("evaluate", ["features=f.npz", "threshold=high"], "threshold=high must be a number"),
    ],
)
def test_an_option_of_the_wrong_type_is_refused_before_any_file_is_read(name, arguments, words):
    result = command(name, *arguments)
    assert result.status == 2 and words in result.err


def test_search_takes_the_keys_that_training_s_advice_names():
    theirs = ["+dataset=csv", "dataset.columns.path=File name", "graph.backend=torch"]
    ours = ["format=csv", "columns.path=File name", "backend=torch"]
    assert compose("search", [*theirs, "out=x"]) == compose("search", [*ours, "out=x"])


@pytest.mark.parametrize(
    ("dataset", "eps", "epochs", "steps"),
    [
        ("market", 0.4, 40, 101),
        ("msmt", 0.6, 50, 254),
        ("veri", 0.6, 40, 295),
        ("csv", 0.4, 40, 101),
    ],
)
def test_a_published_recipe_takes_its_paper_s_values_for_the_dataset(dataset, eps, epochs, steps):
    jaccard, gsmlp = (
        compose("train", [f"+dataset={dataset}", f"+experiment={name}"])
        for name in ("ca_jaccard", "gsmlp")
    )
    assert jaccard["method"]["eps"] == eps
    assert (gsmlp["train"]["epochs"], gsmlp["train"]["steps"]) == (epochs, steps)


def test_optuna_gets_a_seed_unless_it_has_one():
    sweep = ["-m", "hydra/sweeper=optuna", "out=x"]
    assert with_restart(sweep) == [*sweep, "hydra.sweeper.sampler.seed=0"]
    for plus in ("", "++"):
        seeded = [*sweep, f"{plus}hydra.sweeper.sampler.seed=7"]
        assert with_restart(seeded) == seeded


def test_a_resumed_sweep_keeps_its_own_seed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    overrides = {"task": [], "hydra": ["hydra/sweeper=optuna", "hydra.sweeper.sampler.seed=7"]}
    record = {"hydra": {"overrides": overrides, "runtime": {"cwd": str(tmp_path)}}}
    (tmp_path / "multirun.yaml").write_text(json.dumps(record))
    arguments = with_restart([f"resume={tmp_path}", "hydra/sweeper=optuna", "trust=true"])
    assert [one for one in arguments if ".seed=" in one] == ["hydra.sweeper.sampler.seed=7"]


def test_another_program_can_read_the_messages_as_data(market, tmp_path, monkeypatch):
    monkeypatch.setenv("REID_MESSAGES", str(file := tmp_path / "messages.jsonl"))
    data = ["+dataset=folder", f"dataset.root={market / 'query'}", *TINY, "train.epochs=0"]
    succeed("train", *data, f"out={tmp_path / 'run'}")
    command("train", "preset=fish")
    messages = [json.loads(line) for line in file.read_text().splitlines()]
    assert any("16 images" in one["text"] for one in messages if one["topic"] == "data")
    assert messages[-1]["level"] == "ERROR" and "preset=fish" in messages[-1]["text"]


def test_a_job_that_never_began_gets_the_settings_that_its_release_lacked(tmp_path):
    note_or_resume(compose("train", ["train.epochs=7", f"out={tmp_path}"]))
    start = json.loads((tmp_path / "start.json").read_text())
    del start["settings"]["train"]["save_memory"]
    (tmp_path / "start.json").write_text(json.dumps(start))
    train = training_settings(note_or_resume(compose("train", [f"resume={tmp_path}"]))).train
    assert train.epochs == 7 and train.save_memory


def test_every_value_can_be_printed():
    printed = succeed("train", "--cfg", "job", "--resolve", "+experiment=cpu").out
    assert "  size:\n  - 128\n  - 64\n" in printed and "${" not in printed


@pytest.mark.parametrize("name", [*METHODS[1:], *RECENT_METHODS])
def test_each_other_method_has_a_valid_overlay_for_a_cpu(name):
    method = create_method(compose("train", [f"+experiment=cpu_{name}"])["method"])
    assert type(method).__module__ == f"reid.methods.{name}"
