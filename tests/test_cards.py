"""Cards that torch cannot use. Each is mocked as torch reports it."""

import pytest
import torch

from reid.support.cards import card_trouble
from tests.helpers import command, read_json, succeed

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CUDA_12 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]


@pytest.fixture
def card(monkeypatch):
    def plug_in(version="13.0", starts=True, capability=(9, 0), built=CUDA_13, count=1):
        def name(index):
            assert starts, "torch raises here"
            return "Some GPU"

        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr("shutil.which", lambda program: program)
        monkeypatch.setattr(torch.version, "cuda", version)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: starts)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
        monkeypatch.setattr(torch.cuda, "get_device_name", name)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)

    return plug_in


@pytest.mark.parametrize(
    ("kind", "cause", "cure"),
    [
        ({"starts": False}, "driver 580 or later", "whl/cu126"),
        ({"starts": False, "version": "12.6"}, "driver 525 or later", "Update the driver."),
        ({"capability": (7, 0)}, "no code for the Some GPU", "whl/cu126"),
        ({"capability": (12, 0), "built": CUDA_12}, "capability 12.0", "--upgrade torch"),
        ({"starts": False, "version": None, "count": 0}, "without CUDA", "a CUDA build"),
    ],
)
def test_train_and_doctor_name_the_cause_and_the_cure(card, tiny, tmp_path, kind, cause, cure):
    card(**kind)
    short = [*tiny, "train.epochs=0"]
    went_on = succeed("train", *short, "device=auto", f"out={tmp_path / 'auto'}")
    refused = command("train", *short, "device=cuda", f"out={tmp_path / 'cuda'}")
    assert went_on.out.startswith("Training on cpu (1 thread(s)) in float32. The search uses ")
    assert refused.status == 2
    assert all(cause in text and cure in text for text in (went_on.err, refused.err))
    succeed("doctor", "model=tiny", f"out={tmp_path}")
    findings = read_json(tmp_path / "doctor.json")["findings"]
    assert any(cause in found["problem"] and cure in found["cure"] for found in findings)
    assert not succeed("train", *short, f"out={tmp_path / 'cpu'}").err.count(cause)


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (9, 0), (12, 1), (13, 0)])
def test_a_card_with_code_of_its_family_or_ptx_is_usable(card, capability):
    card(capability=capability)
    assert card_trouble() is None


def test_a_card_that_the_user_hides_is_no_trouble(card, monkeypatch):
    card(starts=False, count=0)
    assert "sees no card" in card_trouble().cause
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert card_trouble() is None
