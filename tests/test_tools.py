import runpy
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch

from reid.support.runs import read_config
from reid.support.sheets import write_csv
from reid.telemetry.journal import Journal
from reid.telemetry.timeline import TRAINING, Span
from tests.helpers import ROOT, SMALL_VIT, TINY, market_rows, read_json


@pytest.fixture
def tools(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")


@pytest.mark.parametrize("name", ["benchmark_live", "benchmark_tracks"])
def test_the_benchmarks_of_tracks_start(name, tools, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "--help"])
    with pytest.raises(SystemExit):
        runpy.run_module(name, run_name="__main__")
    assert "CLIP:TRACKS:TRUTH" in capsys.readouterr().out


def test_the_gpu_check_runs_all_its_logic_on_a_cpu(
    run, market, tmp_path, tools, monkeypatch, capsys
):
    monkeypatch.setenv("PYTHONPATH", "")  # The tool extends it.
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    import gpu_check
    import gpu_timing

    monkeypatch.setattr("reid.training.compiling.BACKEND", "eager")
    monkeypatch.setattr(gpu_timing, "TRANSFORMER", [*gpu_timing.TRANSFORMER, *SMALL_VIT])
    monkeypatch.setattr(gpu_timing, "WARM_UP_STEPS", 2)
    monkeypatch.setattr(gpu_check, "SHORT", [*gpu_check.SHORT, *TINY[:2], "train.epochs=2"])
    choose = gpu_timing.winning_overrides  # If compiling won by chance, every later part would.
    monkeypatch.setattr(
        gpu_timing,
        "winning_overrides",
        lambda found: choose(found | {"compiled": {}, "cuda_graphs": {}}),
    )
    real = [
        "--data",
        market,
        "--weights",
        run / "model.safetensors",
        "train.epochs=1",
        "train.steps=2",
    ]
    monkeypatch.setattr(
        sys, "argv", ["check", "--device=cpu", "--tiny", *map(str, real), *TINY[2:]]
    )
    monkeypatch.chdir(tmp_path)
    status, found = gpu_check.main(), read_json(tmp_path / "gpu_check.json")
    assert status == 0, {part: found[part] for part in found["failed"]}
    assert "passed" in found["tests"] and found["search"]["backend"] in ("faiss-cpu", "torch")
    for way in ("conventional", "blocking", "async"):
        assert found[way]["images_per_second"] > 0 and 0 < found[way]["busy_share"] <= 1
    for choice in ("bf16", "fp16", "eager", "compiled", "cuda_graphs", "transformer"):
        assert found[choice]["images_per_second"] > 0
    assert "same weights" in found["compiled_races"] and "steps" in found["compiled_sync_debug"]
    assert found["refresh_all"]["seconds"] > 0 and found["bare_loops"]["training_over_bare"] > 0
    assert 0 < found["train"]["final"]["mAP"] <= 1
    recipes = [read_config(Path(one["out"])) for one in found["train"]["recipes"].values()]
    assert [config["optim"]["lr"] for config in recipes] == [3.5e-4, 7e-4]
    assert " ".join(found["overrides"]) in capsys.readouterr().out


def test_the_benchmarks_train_on_the_sources_that_they_are_given(tiny, source, tools):
    from common import make_trainer

    (domain,) = make_trainer([*tiny, f"sources=[{source}]"]).sources
    assert len(domain.images) == 48


def test_the_fastest_choices_that_ran_win(tools):
    from gpu_timing import winning_overrides

    speeds = {"bf16": 5, "fp16": 6, "eager": 5, "compiled": 8}
    results = {name: {"images_per_second": speed} for name, speed in speeds.items()}
    found = winning_overrides(results | {"cuda_graphs": {"error": "…"}})
    assert found == ["train.compile=true", "train.precision=fp16"]


def test_the_sanitizer_is_not_shown_tensors_without_elements(tools):
    from gpu_safety import ArgumentsWithData

    handler = ArgumentsWithData()
    for count in (0, 3):
        tensor = mock.Mock(torch.Tensor, is_cuda=True)
        tensor.numel.return_value, tensor.data_ptr.return_value = count, 64 * count
        handler._handle_argument(tensor, is_write=True, metadata_only=False)
    assert handler.dataptrs_written == {192}


def test_the_operation_count_is_what_one_would_count_by_hand(tools):
    from benchmark_operations import counted

    a, b = torch.ones(4, 8), torch.ones(8)
    count = counted(lambda: (a.T.T + b.expand(4, 8)).relu_())
    assert (count.operations, count.bytes) == (2, 4 * (32 + 8 + 32 + 32 + 32))


def test_the_accuracy_plot_leaves_evaluation_out_of_its_times(run, tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib")
    for name, scores in {"quick": {12: 0.4, 24: 0.6}, "slow": {22: 0.2, 44: 0.3}}.items():
        journal = Journal(shutil.copytree(run, tmp_path / name))
        journal.rewind({})
        for time, score in scores.items():
            journal.record("scores", time, time, {"mAP": score})
            journal.add_spans([Span(TRAINING, "evaluation", time - 2, 2)])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["plot_accuracy", "quick", "slow"])
    runpy.run_path(ROOT / "tools" / "plot_accuracy.py", run_name="__main__")
    assert "It has 30.0 by 10 s: 0.25 ×" in capsys.readouterr().out
    assert (tmp_path / "accuracy.png").read_bytes().startswith(b"\x89PNG")


def test_the_suite_and_the_simulated_answers(market, tools, tmp_path, monkeypatch, capsys):
    import benchmark_suite
    import simulate_answers

    write_csv(tmp_path / "toy.csv", ["path", "identity", "camera", "split"], market_rows(market))
    dataset, small = f"{tmp_path / 'toy.csv'}:people", [*TINY, "train.epochs=1"]
    names = ["train.labels=true", "eval.initial=true", "--out", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["suite", dataset, *small, *names])
    benchmark_suite.main()
    summary = read_json(tmp_path / "toy" / "summary.json")
    scores = " | ".join(f"{100 * summary[key]['mAP']:.1f}" for key in ("initial", "final"))
    assert f"| toy | {scores} | 100.0 | 100.0 | high |" in capsys.readouterr().out
    rounds = ["--random", "--train-after", "5"]
    monkeypatch.setattr(sys, "argv", ["answers", dataset, str(tmp_path / "toy"), *small, *rounds])
    simulate_answers.main()
    assert "40 answers" in capsys.readouterr().out
