"""The table of recipes, and how what a user types is merged with what a run has stored."""

import subprocess
import sys
from pathlib import Path

import pytest

import reid
from reid.cli.defaults import CONF
from reid.support.runs import read_config
from reid.telemetry.logged import LoggedRun
from tests.helpers import TINY, command, fit, market_rows, settings_of, succeed, trainer_of
from tests.training.test_resume import stop_at

STRIPED, WHOLE = ([0, 4, 4, 1], 1, 2, 7e-4), (None, 0, 1, 3.5e-4)


def shape(*arguments):
    settings = settings_of("dataset=market", *arguments)
    model = settings.model
    return model.stripes, model.frozen, model.last_stride, settings.optim.lr


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("+experiment=stripes model.frozen=0", ([0, 4, 4, 1], 0, 2, 7e-4)),
        ("preset=animals", WHOLE),
        ("+experiment=cluster_contrast", WHOLE),
        ("+experiment=cpu model=resnet50", ([0, 4, 4, 0], 1, 2, 1.5e-3)),
        ("+experiment=[cpu,vit] model.frozen=3", ([0, 0, 0, 4], 3, 2, 3.5e-4)),
        ("+experiment=cpu +presets.fish={stripes:2} preset=fish", ([0, 2, 2, 0], 1, 2, 1.5e-3)),
    ],
)
def test_a_cell_of_the_table_reaches_only_its_recipe(arguments, expected):
    assert shape(*arguments.split()) == expected


def test_the_default_is_pooled_whole_and_stripes_are_a_recipe():
    assert (shape(), shape("+experiment=stripes")) == (WHOLE, STRIPED)
    assert not any("oc.select" in path.read_text() for path in CONF.rglob("*.yaml"))


def test_overlays_give_no_hybrids():
    assert settings_of("+experiment=vit", "model=resnet18") == settings_of("model=resnet18")
    assert settings_of("+experiment=cpu", "model=dino_small").model.size == [128, 64]
    published = "+dataset=market", "+experiment=cap"
    assert settings_of(*published, "presets.people.size=[64,32]") == settings_of(*published)


def test_a_resume_with_a_deep_key_keeps_its_dataset(market, tmp_path):
    rows = "".join(f"{path},{identity}\n" for path, identity, *_ in market_rows(market)[:60])
    (tmp_path / "list.csv").write_text(f"path,Individual\n{rows}")
    data = "+dataset=csv", f"dataset.root={tmp_path / 'list.csv'}", *TINY, "preset=animals"
    assert command("train", *data, "dataset.columns.identity=Who", f"out={tmp_path}").status == 2
    succeed("train", f"resume={tmp_path}", "dataset.columns.identity=Individual")
    dataset = read_config(tmp_path)["dataset"]
    assert (dataset["name"], dataset["preset"]) == ("csv", "animals")


@pytest.mark.parametrize("key", ["temperature", "own_camera"])
def test_a_resume_cannot_set_a_key_that_the_run_predates(tiny, tmp_path, key):
    stop_at(2, [*tiny, "method=gsmlp"], tmp_path)
    lines = (tmp_path / "config.yaml").read_text().splitlines(keepends=True)
    (tmp_path / "config.yaml").write_text("".join(line for line in lines if key not in line))
    with pytest.raises(reid.UserError, match=f"method.{key}: was None"):
        reid.fit(f"resume={tmp_path}", f"method.{key}=2")


def test_a_word_is_a_word_in_any_case_and_a_cache_moves_no_lag(tiny):
    assert settings_of("train.compile=Auto").train.compile == "auto"
    frozen = *tiny, "model.frozen=1", "train.steps=100"
    one, other = (trainer_of(*frozen, f"refresh.cache_gib={size}") for size in (0, 4))
    assert one.schedule.lag == other.schedule.lag
    assert one.cores.shared_steps == other.cores.shared_steps


def test_mistakes_and_help_are_in_words():
    assert "photos is not a setting" in command("train", "photos").err
    assert "preset=fish is not known. Use one of: people" in command("train", "preset=fish").err
    assert "# An earlier catalogue" in command("cluster", "--help").out


def test_the_script_finds_a_method_here_and_logs_its_named_terms(tiny, tmp_path):
    (tmp_path / "named.py").write_text(
        "from reid.methods.camera_proxy import CameraProxy\n"
        "class Named(CameraProxy):\n"
        "    def loss(self, *given):\n"
        "        usual = super().loss(*given)\n"
        "        return {'most': 0.75 * usual, 'rest': 0.25 * usual}\n"
    )
    script = f"import sys; sys.path[0] = {str(Path(reid.__file__).parents[1])!r}; "
    script += "from reid.__main__ import main; main()"
    arguments = "train", *tiny, "method._target_=named.Named", "out=named"
    subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, check=True)
    plain = fit(tiny, tmp_path / "plain")["out"]
    named, usual = (LoggedRun.read(Path(run)).of("step")[0] for run in (tmp_path / "named", plain))
    assert named["loss_most"] == pytest.approx(3 * named["loss_rest"], rel=1e-4)
    assert named["loss"] == pytest.approx(usual["loss"], rel=1e-3)
