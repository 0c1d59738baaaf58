import copy
import itertools
import random
import shutil
import threading
from collections import deque

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import reid
from reid.graph.enrich import enriched
from reid.model.files import weights_sha256
from reid.support.errors import UserError
from reid.support.trees import tensors_in
from reid.telemetry.journal import read_lines
from reid.training.build import Builder
from tests.helpers import METHODS, ROOT, fit, trainer_of

FAMILIES = [
    ["method=camera_proxy"],
    ["method=gsmlp", "refresh.encode_every=2", "graph.enrich=true", "method.tau=0.3"],
]


def finish(trainer):
    """Train to the end, and return the hash of the weights."""
    with trainer.refresher:
        deque(trainer.steps(), 0)
    return weights_sha256(trainer.encoder)


@pytest.mark.parametrize("lag", [2, 4])
@pytest.mark.parametrize("method", FAMILIES)
def test_async_blocking_and_a_held_back_worker_give_the_same_weights(
    tiny, method, lag, monkeypatch
):
    arguments = [*tiny, *method, f"refresh.lag={lag}"]
    expected = finish(trainer_of(*arguments, "refresh.mode=blocking"))
    assert finish(trainer_of(*arguments)) == expected
    assert finish(trainer_of(*arguments, "refresh.lag=0")) != expected

    # Hold each build until training has taken every step that it can take without it.
    build, release, steps_meanwhile = Builder.__call__, threading.Semaphore(0), []

    def held_back(self, request, check):
        if request.generation:
            assert release.acquire(timeout=60)
            steps_meanwhile.append(trainer.step - self.schedule.request_step(request.generation))
        return build(self, request, check)

    monkeypatch.setattr(Builder, "__call__", held_back)
    trainer = trainer_of(*arguments)
    with trainer.refresher:
        for _ in trainer.steps():
            if trainer.step % 4 == 0:
                release.release()
    assert steps_meanwhile == [lag, lag]
    assert weights_sha256(trainer.encoder) == expected


def test_steps_advance_in_the_middle_of_a_build(tiny):
    trainer = trainer_of(*tiny, "refresh.lag=3")
    inside, go_on = threading.Event(), threading.Event()

    def pause(*_):
        inside.set()
        go_on.wait(60)

    with trainer.refresher:
        steps = trainer.steps()
        next(steps)
        trainer.builder.maker.folded.encoder.neck.register_forward_hook(pause)
        next(steps)
        assert inside.wait(60)
        next(steps), next(steps)
        assert trainer.step == 4 and trainer.refresher.installed == 1 and trainer.refresher.pending
        go_on.set()
        next(steps)
        assert trainer.refresher.installed == 2


@pytest.mark.parametrize(
    "method", [["method=camera_proxy"], ["method=mmcl", "refresh.encode_every=2"]]
)
def test_replay_loses_no_update(tiny, method):
    trainer, computed = trainer_of(*tiny, *method, "refresh.lag=3"), []
    trainer.encoder.register_forward_hook(
        lambda _, __, out: computed.append((trainer.batch(trainer.step), out.detach()))
    )
    with trainer.refresher:
        steps = trainer.steps()
        for _ in range(4):
            next(steps)
        request, live = trainer.refresher.request, trainer.memory.rows.clone()
        trainer.refresher.advance(4)
    fresh = trainer.builder(request, lambda: None)
    rows, slots = fresh.rows.clone(), fresh.slots.numpy()
    for step, (images, features) in list(enumerate(computed))[1:]:
        kept = trainer.momentum(step)
        for slot, feature in zip(slots[images], features, strict=True):
            if slot >= 0:
                rows[slot] = F.normalize(kept * rows[slot] + (1 - kept) * feature, dim=0)
    assert not torch.allclose(rows, fresh.rows, atol=1e-3)
    torch.testing.assert_close(trainer.memory.rows, rows)
    if request.memory is not None:  # A snapshot of the memory, replayed, is the live memory.
        torch.testing.assert_close(trainer.memory.rows, live)


def test_a_failing_worker_fails_the_run_with_its_own_error(tiny, tmp_path, monkeypatch):
    build = Builder.__call__

    def failing_after_the_first(self, request, check):
        if request.generation:
            raise KeyError("lost")
        return build(self, request, check)

    monkeypatch.setattr(Builder, "__call__", failing_after_the_first)
    with pytest.raises(KeyError, match="lost"):
        fit(tiny, tmp_path)
    assert not (tmp_path / "summary.json").exists()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("reid-")]


@pytest.mark.parametrize("method", FAMILIES)
def test_shuffling_the_identity_labels_changes_no_weight(tiny, market, tmp_path, method):
    files = sorted(shutil.copytree(market, tmp_path / "shuffled").glob("bounding_box_train/*"))
    labels = random.Random(0).sample([file.name[:4] for file in files], len(files))
    for at, (file, label) in enumerate(zip(files, labels, strict=True)):
        file.rename(file.with_name(f"{label}{file.name[4:10]}{at}.png"))
    shuffled = finish(trainer_of(*tiny, *method, f"dataset.root={tmp_path / 'shuffled'}"))
    assert shuffled == finish(trainer_of(*tiny, *method))


def test_only_the_seed_decides(tiny):
    expected = finish(trainer_of(*tiny))
    torch.manual_seed(5), np.random.seed(5)
    state = torch.get_rng_state()
    assert finish(trainer_of(*tiny)) == expected != finish(trainer_of(*tiny, "seed=1"))
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("mode", ["async", "blocking"])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_in_both_modes(tiny, method, mode):
    trainer = trainer_of(*tiny, f"method={method}", f"refresh.mode={mode}", "train.steps=2")
    before = weights_sha256(trainer.encoder)
    assert finish(trainer) != before and trainer.refresher.installed == 3
    lag = trainer.generation.report["installed_step"] - trainer.schedule.request_step(2)
    assert lag == (2 if mode == "async" else 0)


@pytest.mark.parametrize(
    "change", ["train.accumulate=4", "train.accumulate=2", "train.recompute=true"]
)
def test_saving_memory_gives_the_same_steps(tiny, change):
    arguments = [*tiny, "model.bn_group=4", "train.epochs=1", "train.steps=2", "optim.name=sgd"]
    whole, lean = trainer_of(*arguments), trainer_of(*arguments, change)
    finish(whole), finish(lean)
    for name, tensor in whole.encoder.state_dict().items():
        if tensor.is_floating_point():
            torch.testing.assert_close(
                lean.encoder.state_dict()[name], tensor, atol=1e-4, rtol=1e-3
            )
    torch.testing.assert_close(lean.memory.rows, whole.memory.rows, atol=1e-3, rtol=0)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_sixteen_bits_give_nearly_the_same_loss(tiny, precision):
    def losses(*more):
        trainer = trainer_of(
            *tiny, "method=knn", "train.epochs=1", "train.steps=2", "dataset.every=6", *more
        )
        with trainer.refresher:
            trainer.learner.scale.clamp_(max=64)  # So that no step overflows.
            return [float(loss) for loss in trainer.steps()]

    assert losses(f"train.precision={precision}") == pytest.approx(losses(), rel=0.05)


def test_an_overflow_in_fp16_skips_one_step_and_halves_the_scale(tiny):
    trainer = trainer_of(*tiny, "train.precision=fp16", "method=knn", "dataset.every=6")
    trainer.learner.scale.fill_(2**24)
    with trainer.refresher:
        assert next(trainer.steps()).isnan() and trainer.learner.scale == 2**23


@pytest.mark.parametrize("passes", [2, 4])
def test_accumulating_keeps_the_usual_batchnorm_group(tiny, tmp_path, passes, messages):
    arguments = [*tiny, "train.batch_size=128", "train.epochs=1", "train.steps=1", "log.every=1"]
    losses = []
    for count in (1, passes):
        fit(arguments, tmp_path / str(count), f"train.accumulate={count}")
        lines = read_lines(tmp_path / str(count) / "metrics.jsonl")
        losses += [line["loss"] for line in lines if "loss" in line]
    assert losses[1] == pytest.approx(losses[0], rel=1e-5)
    assert ("recomputes activations instead" in messages.text) == (passes == 4)


def test_groups_move_the_statistics_as_if_each_had_its_own_gpu(tiny):
    trainer = trainer_of(*tiny, "model.bn_group=4")
    alone = [copy.deepcopy(trainer.encoder) for _ in range(4)]
    with trainer.refresher:
        trainer.refresher.advance(0)
        ((inputs, _),) = trainer.passes(trainer.batch(0))
        next(trainer.steps())
    for encoder, part in zip(alone, inputs.split(4), strict=True):
        encoder(part)
    for name, found in trainer.encoder.named_buffers():
        if "running" in name:
            torch.testing.assert_close(found, sum(e.get_buffer(name) for e in alone) / 4)


def test_without_replay_a_new_memory_is_the_fresh_one(tiny):
    trainer = trainer_of(*tiny, "refresh.lag=3", "refresh.replay=false")
    with trainer.refresher:
        deque(itertools.islice(trainer.steps(), 4), 0)
        request = trainer.refresher.request
        trainer.refresher.advance(4)
    assert torch.equal(trainer.memory.rows, trainer.builder(request, lambda: None).rows)


@pytest.mark.parametrize(
    ("until", "expected", "dampings"),
    [("null", [0.6, 0.2, 0], [5, 5, 5]), (5, [0.6, 0.12, 0], [5, 5, None])],
)
def test_the_graphs_colour_fades_and_its_whitening_ends(
    tiny, monkeypatch, until, expected, dampings
):
    shares, colour, whitened = [], [], []

    def watched(table, domains, rows, share, whiten):
        features = enriched(table, domains, rows, share, whiten)
        shares.append(share), whitened.append(whiten)
        colour.append(float(features[0, table.shape[1] :].square().sum()))
        return features

    monkeypatch.setattr("reid.graph.assembly.enriched", watched)
    fading = "graph.colour=0.6", "graph.colour_fade=0.5", f"graph.aids_until={until}"
    finish(trainer_of(*tiny, *fading))
    assert shares == pytest.approx(expected) == colour and whitened == dampings


@pytest.mark.parametrize("optimiser", ["adam", "sgd", "muon"])
@pytest.mark.parametrize("where", ["input", "loss"])
def test_a_non_finite_step_reaches_nothing(tiny, optimiser, where):
    trainer = trainer_of(*tiny, f"optim.name={optimiser}", "train.teacher=0.5")

    def everything():
        return trainer.encoder.state_dict(), trainer.learner.state(), trainer.memory.rows

    with trainer.refresher:
        steps = trainer.steps()
        next(steps)  # Now there are moments, and the teacher lags behind.
        before = [tensor.clone() for tensor in tensors_in(everything())]
        if where == "input":
            hook = trainer.encoder.register_forward_pre_hook(
                lambda _, inputs: inputs[0] * torch.nan
            )
        else:
            hook = trainer.encoder.register_forward_hook(lambda _, __, out: out * torch.inf)
        assert next(steps).isnan()
        torch.testing.assert_close(list(tensors_in(everything())), before, atol=0, rtol=0)
        hook.remove()
        assert all(loss.isfinite() for loss in steps)


def test_a_run_that_only_skips_stops_with_the_cure(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("reid.training.recorder.MAX_SKIPPED_IN_A_ROW", 4)
    monkeypatch.setattr(
        "reid.training.trainer.Trainer.criterion",
        lambda self, features, images: features.sum() * torch.nan,
    )
    with pytest.raises(UserError, match=r"Lower optim\.lr"):
        fit(tiny, tmp_path, "log.every=2")


def test_too_few_clusters_for_a_batch_is_said(tiny, tmp_path, messages):
    fit(tiny, tmp_path, "train.batch_size=256", "train.epochs=1", "train.steps=1")
    assert "Lower train.batch_size" in messages.text


def test_running_out_of_memory_names_the_settings(tiny, tmp_path, monkeypatch):
    def greedy(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")

    monkeypatch.setattr("reid.training.trainer.Trainer.criterion", greedy)
    with pytest.raises(
        UserError, match=r"(?s)train\.accumulate.*refresh\.batch_size.*train\.store"
    ):
        fit(tiny, tmp_path)


@pytest.mark.parametrize(("until", "whitened"), [("null", True), (4, True), (3, False)])
def test_only_a_short_enough_run_is_whitened(tiny, tmp_path, until, whitened):
    fit(tiny, tmp_path, "train.epochs=1", f"model.whiten_until={until}")
    assert (reid.load(tmp_path).whitening is not None) == whitened


def test_the_tools_trainer_drops_a_loaded_whitening_as_a_run_does(tiny, run, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    from common import make_trainer

    assert reid.load(run).whitening is not None
    arguments = [*tiny, f"model.weights={run}", "model.whiten=null", "train.epochs=1"]
    assert finish(make_trainer(arguments)) == fit(arguments, tmp_path)["weights_sha256"]
