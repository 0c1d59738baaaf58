"""The memory plan for a card, at the size of all MSMT17."""

import re
from dataclasses import asdict
from pathlib import Path
from unittest import mock

import pytest
import torch

from reid.model.encoder import Encoder
from reid.training import budget, savings
from reid.training.folder import refuse_changes
from tests.helpers import settings_of

CUDA, IMAGES, TESTED = torch.device("cuda", 0), 126_441, 93_820


def fitted(monkeypatch, free_gib, *arguments):
    settings = settings_of("dataset=msmt", "train.precision=bf16", *arguments)
    with torch.device("meta"):
        encoder = Encoder(settings.model)
    images = mock.MagicMock(__len__=lambda _: IMAGES)
    images.store.nbytes = IMAGES * 256 * 128 * 3
    monkeypatch.setattr(savings, "free_memory", lambda device: free_gib * budget.GIB)
    settings, plan = savings.fit_memory(settings, encoder, images, 1, CUDA, TESTED)
    return settings, {name: size / budget.GIB for name, size in plan.items()}


def planned(monkeypatch, free_gib, *arguments):
    return fitted(monkeypatch, free_gib, "train.save_memory=false", *arguments)[1]


def test_a_small_card_gets_the_savings_that_it_needs_and_a_large_one_none(monkeypatch, messages):
    usual = settings_of("dataset=msmt", "train.precision=bf16")
    assert fitted(monkeypatch, 24)[0] == usual and "card is small" not in messages.text
    assert not fitted(monkeypatch, 10, "deterministic=true")[0].train.recompute
    messages.clear()
    settings, plan = fitted(monkeypatch, 10)
    assert sum(plan.values()) < 10 and "may not fit" not in messages.text
    assert settings.train.recompute and "train.recompute=true" in messages.text
    refuse_changes(Path(), asdict(usual), asdict(settings))  # They do not define the run.


def test_the_default_fits_12_gib_with_its_evaluation(monkeypatch, messages):
    plan = planned(monkeypatch, 12)
    assert sum(plan.values()) <= 12 and "may not fit" not in messages.text
    assert plan["evaluation"] >= 4 * TESTED * 2048 / budget.GIB and "store" not in plan
    assert "store" in planned(monkeypatch, 80)


@pytest.mark.parametrize(
    ("arguments", "first"),
    [
        ("+experiment=stripes", "refresh.device=cpu"),
        ("train.batch_size=512", "train.recompute=true"),
        ("train.store=device", "train.store=host"),
    ],
)
def test_the_advice_leads_with_what_saves_most(monkeypatch, messages, arguments, first):
    before = sum(planned(monkeypatch, 12, arguments).values())
    cures = re.findall(r"([\w.]+=\w+) saves ([\d.]+) GiB", messages.text)
    saved = [before - sum(planned(monkeypatch, 12, arguments, c).values()) for c, _ in cures]
    assert cures[0][0] == first and saved == sorted(saved, reverse=True)
    assert saved == pytest.approx([float(size) for _, size in cures], abs=0.06)
