"""What makes a refresh cheap must leave its table as it is; and the lag that follows its size."""

from unittest import mock

import torch

import reid
from reid.data.augment import prepare
from reid.model.encoder import Encoder
from reid.support.devices import CPU, thread_count
from reid.support.runs import read_config
from reid.training import table, workload
from reid.training.workload import refresh_steps
from tests.helpers import fit, method_of, read_json, settings_of, trainer_of
from tests.training.test_resume import stop_at
from tests.training.test_trainer import finish

FROZEN = ["model.frozen=1", "model.stripes=[0,2,2,0]", "refresh.batch_size=50"]


def test_the_table_is_the_plain_encoders_and_reads_each_image_once(tiny, monkeypatch):
    prepared = []
    monkeypatch.setattr(table, "prepare", lambda *a: prepared.append(len(a[0])) or prepare(*a))
    trainer = trainer_of(*tiny, *FROZEN)
    finish(trainer)
    found = trainer.builder.table(trainer.snapshot(1), lambda: None)
    pixels = trainer.images.store.read(trainer.images.rows, CPU)
    expected = trainer.encoder.eval()(prepare(pixels, trainer.encoder.size))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    assert prepared == [48, 48, 48]


def test_training_gets_the_frozen_stages_output_from_a_folded_copy(tiny):
    trainer = trainer_of(*tiny, *FROZEN)
    finish(trainer)
    inputs, _ = next(trainer.passes(trainer.batch(0)))
    folded, plain = (trainer.encoder.train(mode).prefix(inputs) for mode in (True, False))
    torch.testing.assert_close(folded, plain, atol=1e-4, rtol=0)
    assert not torch.equal(folded, plain)


def test_only_the_last_generation_looks_for_evidence_of_its_reliability(run):
    generations = read_json(run / "summary.json")["generations"]
    assert ["confirmed" in generation for generation in generations] == [False, False, True]


def test_keeping_the_prefix_changes_no_weight(tiny):
    kept, not_kept = (
        trainer_of(*tiny, *FROZEN, "refresh.lag=2", f"refresh.cache_gib={size}") for size in (1, 0)
    )
    assert kept.builder.maker.keeps_prefix and not not_kept.builder.maker.keeps_prefix
    assert finish(kept) == finish(not_kept)


def test_the_size_of_the_cache_changes_no_thread_count(tiny):
    arguments = [*tiny, *FROZEN, "train.steps=40", "refresh.lag=20"]
    with thread_count(2):
        kept, not_kept = (trainer_of(*arguments, f"refresh.cache_gib={size}") for size in (1, 0))
    assert kept.cores == not_kept.cores and kept.cores.shared_steps


def test_colour_is_computed_once(tiny, monkeypatch):
    calls, colour = [], table.TableMaker.colour
    monkeypatch.setattr(table.TableMaker, "colour", lambda *a: calls.append(1) or colour(*a))
    finish(trainer_of(*tiny, "graph.colour_fade=2"))
    assert calls == [1]


def test_the_lag_follows_the_work_of_a_refresh_over_that_of_a_step():
    def lag(images, *more):
        settings = settings_of("dataset=msmt", "model=resnet18", "train.batch_size=100", *more)
        with torch.device("meta"):
            return refresh_steps(
                settings, method_of("camera_proxy"), Encoder(settings.model), images
            )

    # 6,000 forward passes are 20 steps of 100, and the search adds a little.
    assert lag(6000) == 21
    assert lag(6000, "train.batch_size=200") == 11
    # A resume may change the cache's size, so that has no part in it.
    assert lag(6000, "model.frozen=2") == lag(6000, "model.frozen=2", "refresh.cache_gib=0") < 21


def test_a_run_keeps_the_lag_that_it_began_with(tiny, tmp_path):
    arguments = [*tiny, *FROZEN, "train.steps=6", "train.epochs=2", "refresh.lag=null"]
    expected = fit(arguments, tmp_path / "whole")
    stop_at(2, arguments, tmp_path / "broken")
    found = reid.fit(f"resume={tmp_path / 'broken'}", *arguments, "refresh.cache_gib=0")
    assert found["weights_sha256"] == expected["weights_sha256"]
    lag = read_config(tmp_path / "broken")["refresh"]["lag"]
    assert 0 < lag == 6 - found["generations"][1]["requested_step"]


def test_a_run_counts_its_models_work_once(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(workload, "_counted", {})
    monkeypatch.setattr(workload, "_count_work", count := mock.Mock(wraps=workload._count_work))
    fit(tiny, tmp_path, *FROZEN, "threads=2", "train.teacher=0.9", "train.epochs=1")
    assert count.call_count == 1
