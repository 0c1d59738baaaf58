"""Scenes in place of cameras: what they find, when they are used, and that they last."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

import reid
from reid.graph import scenes
from reid.graph.clustering import adjusted_rand
from reid.support.seeds import generator
from tests.helpers import clustered, fit, trainer_of
from tests.training.test_resume import stop_at


@settings(max_examples=10)
@given(seed=st.integers(0, 999))
def test_scenes_follow_what_cameras_add_rather_than_individuals(seed):
    features, identities, cameras = clustered(seed, 800, 64, identities=100, cameras=4)
    looks = torch.randn(4, 64, generator=torch.Generator().manual_seed(seed))
    table = F.normalize(features + F.normalize(looks)[cameras])
    found = scenes.find_scenes(table, 8, generator(seed, "scenes"))
    assert found.unique().tolist() == list(range(8))
    assert adjusted_rand(found, cameras) > 0.3 > 0.1 > adjusted_rand(found, identities)


@pytest.mark.parametrize(("count", "expected"), [(2, 1), (199, 1), (350, 3), (1000, 8)])
def test_a_small_set_gets_fewer_scenes_and_copies_of_one_image_get_one(count, expected):
    table = clustered(0, count)[0]
    assert scenes.find_scenes(table, 8, generator(0, "scenes")).max() + 1 == expected
    assert not scenes.find_scenes(table[:1].repeat(count, 1), 8, generator(0, "scenes")).any()


@pytest.fixture
def unsorted(tiny, monkeypatch):
    """A tiny run without cameras, whose few images are enough for three scenes."""
    monkeypatch.setattr(scenes, "IMAGES_FOR_A_SCENE", 10)
    return [*tiny, "dataset.cameras=false", "graph.scenes=3"]


def test_the_first_generations_scenes_split_the_proxies_of_every_generation(unsorted):
    trainer, seen = trainer_of(*unsorted), []
    with trainer.refresher:
        for _ in trainer.steps():
            generation = trainer.generation
            seen.append(generation.scenes)
            kept = generation.slots >= 0
            proxies = generation.targets.extras["camera"][generation.slots[kept]]
            assert torch.equal(proxies, generation.scenes[kept])
    assert trainer.refresher.installed == 3 and seen[0].max() == 2
    assert torch.equal(seen[0], seen[-1])


@pytest.mark.parametrize("more", ["dataset.cameras=true", "graph.scenes=0", "graph.enrich=false"])
def test_cameras_and_settings_turn_scenes_off(unsorted, more):
    trainer = trainer_of(*unsorted, more)
    with trainer.refresher:
        next(trainer.steps())
    assert trainer.generation.scenes is None


@pytest.mark.parametrize("step", [1, 7])
def test_a_resumed_run_keeps_its_scenes(unsorted, tmp_path, step):
    expected = fit(unsorted, tmp_path / "whole")
    stop_at(step, unsorted, tmp_path / "broken")
    found = reid.fit(f"resume={tmp_path / 'broken'}")
    assert found["weights_sha256"] == expected["weights_sha256"]
    assert [generation["scenes"] for generation in found["generations"]] == [3, 3, 3]
