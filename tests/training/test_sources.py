"""Labelled sources beside the unlabelled target."""

import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

import reid
from reid import UserError
from reid.retrieval.embedding import embed_files, list_files
from reid.support.runs import read_config
from reid.support.seeds import generator
from reid.telemetry.journal import read_lines
from reid.training.sources import TEMPERATURE, source_loss
from tests.helpers import command, fit, read_json, settings_of, trainer_of
from tests.training.test_resume import resumes_as, stop_at


@pytest.fixture(scope="module")
def adapting(tiny, source):
    return [*tiny, f"sources=[{source}]", "refresh.lag=2", "log.every=1"]


@pytest.fixture(scope="module")
def adapted(adapting, tmp_path_factory):
    out = tmp_path_factory.mktemp("adapted")
    fit(adapting, out)
    return out


def edited(source, folder, change):
    """A copy of the source's list, whose lines after the header have been changed."""
    header, *lines = source.read_text().splitlines()
    (folder / "list.csv").write_text("\n".join([header, *change(lines)]))
    return f"sources=[{folder / 'list.csv'}]"


@given(seed=st.integers(0, 999))
def test_the_loss_is_the_mean_over_an_identitys_rows(seed):
    points = torch.from_numpy(generator(seed, "x").normal(size=(15, 8)))
    features, rows = F.normalize(points).split([6, 9])
    identities, owners = torch.arange(6) % 4, torch.arange(9) % 4
    expected = [
        -(rows @ feature / TEMPERATURE).log_softmax(0)[owners == identity].mean()
        for feature, identity in zip(features, identities, strict=True)
    ]
    found = source_loss(features, identities, rows, owners)
    assert float(found) == pytest.approx(np.mean(expected), rel=1e-5)


def test_the_model_learns_the_sources_identities(tiny, source):
    trainer = trainer_of(*tiny, f"sources=[{source}]", "train.steps=20", "optim.lr=0.003")
    with trainer.refresher:
        losses = [float(trainer.learner.terms["source_1"]) for _ in trainer.steps()]
    assert np.mean(losses[-10:]) < 0.8 * np.mean(losses[:10])


def test_the_target_keeps_its_graph_and_its_statistics(tiny, source):
    """With weights that stand still, a source can show nowhere in the target's model or memory."""
    still = [*tiny, "optim.lr=1e-30", "refresh.lag=2"]
    alone, beside = trainer_of(*still), trainer_of(*still, f"sources=[{source}]")
    first = alone.learner.statistics.read()
    for trainer in (alone, beside):
        with trainer.refresher:
            list(trainer.steps())
    assert torch.equal(alone.generation.targets.labels, beside.generation.targets.labels)
    torch.testing.assert_close(alone.memory.rows, beside.memory.rows)
    torch.testing.assert_close(alone.encoder.state_dict(), beside.encoder.state_dict())
    for others in (first, beside.learner.statistics.read()):
        assert not torch.allclose(beside.sources[0].statistics, others, atol=1e-3)


def test_each_row_is_the_feature_of_one_of_its_own_images(tiny, source):
    trainer = trainer_of(*tiny, f"sources=[{source}]")
    with trainer.refresher:
        trainer.refresher.advance(0)
    (domain,) = trainer.sources
    paths = [one.path for one in domain.images.sources]
    features = embed_files(trainer.encoder.eval(), list_files(paths)).features
    nearest = (domain.memory.rows @ torch.from_numpy(features).T).max(1)
    assert domain.slots[nearest.indices.numpy()].tolist() == list(range(16))
    assert nearest.values.tolist() == pytest.approx([1] * 16, abs=1e-3)


def test_async_blocking_and_resumed_runs_end_alike(adapting, adapted, run, tmp_path):
    weights = read_json(adapted / "summary.json")["weights_sha256"]
    assert weights != read_json(run / "summary.json")["weights_sha256"]
    assert (
        fit(adapting, tmp_path / "blocking", "refresh.mode=blocking")["weights_sha256"] == weights
    )
    stop_at(7, adapting, tmp_path / "cut")  # A refresh is in flight, and has missed a step.
    assert resumes_as(adapted, tmp_path / "cut")


def test_each_domains_loss_is_logged(adapted):
    line = next(line for line in read_lines(adapted / "metrics.jsonl") if "loss" in line)
    assert line["loss"] == pytest.approx(line["loss_target"] + line["loss_source_1"])


def test_a_source_may_move_but_not_change_before_a_resume(adapting, adapted, source, tmp_path):
    stop_at(6, adapting, tmp_path / "cut")
    renamed = edited(
        source, tmp_path, lambda lines: [lines[0].replace(",100,", ",101,"), *lines[1:]]
    )
    for other in (renamed, "sources=[]"):
        with pytest.raises(UserError, match="source 1"):
            reid.fit(f"resume={tmp_path / 'cut'}", other)
    moved = shutil.copy(source, tmp_path / "moved, again.csv")
    assert resumes_as(adapted, tmp_path / "cut", f"sources={moved}")


def test_a_finished_run_needs_its_source_no_more(tiny, source, tmp_path):
    fit(tiny, tmp_path / "run", edited(source, tmp_path, list), "train.epochs=1")
    (tmp_path / "list.csv").unlink()
    assert read_config(tmp_path / "run")["sources"][0]["root"] == str(tmp_path / "list.csv")
    for name in ("evaluate", "cluster"):
        assert not command(name, f"run={tmp_path / 'run'}", f"out={tmp_path / name}").status


@pytest.mark.parametrize("method", ["spcl", "ice", "pplr", "gsmlp"])
def test_other_methods_take_two_sources(tiny, source, method):
    trainer = trainer_of(*tiny, f"method={method}", f"sources=[{source},{source}]", "train.steps=1")
    with trainer.refresher:
        assert torch.stack(list(trainer.steps())).isfinite().all()
    assert list(trainer.learner.terms)[-2:] == ["source_1", "source_2"]


def test_images_without_a_name_are_left_out_and_counted(tiny, source, tmp_path, caplog):
    fewer = edited(source, tmp_path, lambda lines: [line.replace(",100,", ",,") for line in lines])
    assert len(trainer_of(*tiny, fewer).sources[0].images) == 42
    assert "6 images without an identity" in caplog.text


@pytest.mark.parametrize(
    ("folder", "role"), [("query", "test"), ("bounding_box_train", "training")]
)
def test_a_source_with_the_runs_own_images_is_refused(tiny, market, source, tmp_path, folder, role):
    copy = shutil.copy(min((market / folder).iterdir()), tmp_path / "another name.png")
    with pytest.raises(UserError, match=f"1 of the run's own {role} images.*another name"):
        fit(tiny, tmp_path / "run", edited(source, tmp_path, lambda lines: [*lines, f"{copy},7,1"]))


def test_a_source_without_names_or_files_is_refused(tiny, source, tmp_path):
    with pytest.raises(UserError, match="fewer than two training identities"):
        fit(tiny, tmp_path / "run", f"sources=[{source.parent}]")
    with pytest.raises(UserError, match="markt is neither"):
        settings_of(*tiny, "sources=[markt]")


def test_a_source_takes_only_the_root_and_the_cache_from_the_target(tiny, market):
    given = [*tiny, "dataset.every=2", "dataset.validation=true"]
    (named,) = settings_of(*given, "sources=[cuhk03:labeled]").sources
    (spelt,) = settings_of(*given, "sources=[{name:msmt,root:/data,every:5}]").sources
    assert (named.root, named.variant, named.every) == (str(market), "labeled", 1)
    assert (spelt.root, spelt.every, spelt.validation) == ("/data", 5, False)
