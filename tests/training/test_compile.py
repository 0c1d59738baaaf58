"""The step under torch.compile. Tracing is real; only the code generation is left out."""

import time

import pytest
import torch
from torch._dynamo.utils import counters

from reid import UserError
from reid.support.trees import tensors_in
from reid.training import compiling
from tests.helpers import SMALL_VIT, fit, settings_of, trainer_of

CUDA = torch.device("cuda", 0)
SMALL = ["model.backbone=micro", "train.steps=2", "model.bn_group=8", "optim.name=sgd"]
# Only the first stage, which is quicker to trace than all four.
SHALLOW = [*SMALL, "model.stripes=[1,0,0,0]"]
# The methods with a row for each image all share one loss, so two of them stand for the rest.
LOSSES = ["camera_proxy", "cluster_contrast", "gsmlp", "knn"]
# Each gets clusters that change, for which ICE's teacher must move.
RECENT = {"spcl": [], "ice": ["method.teacher=0", "augment.blur=0.5"], "pplr": []}


def run(*arguments):
    """Returns the trainer, its losses, and the shapes that its memory and targets have had."""
    trainer, losses, shapes = trainer_of(*arguments), [], set()
    with trainer.refresher:
        for loss in trainer.steps():
            targets = trainer.generation.targets
            losses.append(float(loss))
            shapes.add(tuple(one.shape for one in tensors_in((trainer.memory.rows, targets))))
    return trainer, losses, shapes


def model_for(method):
    """On the shallow model's features, cluster_contrast's memory would never change its shape."""
    return SMALL if method == "cluster_contrast" else SHALLOW


def collect_graphs(monkeypatch, backend_name):
    """Compile with this back end. Returns a list to which each traced graph is added."""
    graphs, backend = [], torch._dynamo.lookup_backend(backend_name)

    def collecting(graph, inputs):
        graphs.append(graph)
        return backend(graph, inputs)

    monkeypatch.setattr(compiling, "BACKEND", collecting)
    return graphs


@pytest.mark.parametrize(
    ("more", "backend"),
    [
        *(pytest.param([*model_for(name), f"method={name}"], "eager", id=name) for name in LOSSES),
        *(
            pytest.param([*SHALLOW, f"method={name}", "method.k1=8", *more], "eager", id=name)
            for name, more in RECENT.items()
        ),
        # aot_eager traces the backward pass too.
        pytest.param([*SMALL, "method.online=true", "train.teacher=0.9"], "aot_eager", id="whole"),
    ],
)
def test_the_step_compiles_whole_and_only_once(tiny, more, backend, monkeypatch):
    graphs = collect_graphs(monkeypatch, backend)
    arguments = [*tiny, *more, "optim.lr=0.01"]
    counters.clear()
    with torch._dynamo.config.patch(error_on_recompile=True):
        trainer, losses, shapes = run(*arguments, "train.compile=true")
    assert len(shapes) > 1 and trainer.refresher.installed == 3  # An install changed a shape.
    plain_views = trainer.objective.views.count("plain")
    assert len(graphs) == 4 + plain_views and not counters["graph_break"]
    _, eager_losses, _ = run(*arguments)
    assert losses[:2] == pytest.approx(eager_losses[:2], rel=1e-3)


def test_a_transformers_blocks_are_traced_once_and_learn_the_same(tiny, monkeypatch):
    graphs = collect_graphs(monkeypatch, "aot_eager")
    arguments = [*tiny, *SMALL, *SMALL_VIT, "model.frozen=0", "train.epochs=2", "optim.lr=0.01"]
    losses = run(*arguments, "train.compile=true")[1]
    calls = [node for node in graphs[1].graph.nodes if "invoke_subgraph" in str(node.target)]
    assert len(calls) == 4 and len({call.args[1] for call in calls}) == 1
    assert losses == pytest.approx(run(*arguments)[1], rel=1e-3)


@pytest.mark.parametrize("failing", [0, 2, 3], ids=["augmentation", "loss", "memory"])
def test_a_failed_compilation_falls_back_once_or_says_what_it_needs(
    tiny, failing, monkeypatch, messages
):
    made = []

    def backend(graph, inputs):
        made.append(graph)
        if len(made) > failing:
            raise OSError("no compiler")
        return graph

    monkeypatch.setattr(compiling, "BACKEND", backend)
    if not failing:
        with pytest.raises(UserError, match=r"train\.compile=false"):
            run(*tiny, *SHALLOW, "train.compile=true")
    expected = run(*tiny, *SHALLOW, "train.epochs=1")[0].encoder.state_dict()

    start = compiling.Compiler.__init__
    monkeypatch.setattr(compiling, "LEAST_STEPS", 1)
    monkeypatch.setattr(  # `auto` compiles only on CUDA.
        compiling.Compiler, "__init__", lambda self, config, _: start(self, config, CUDA)
    )
    trainer = run(*tiny, *SHALLOW, "train.epochs=1", "train.compile=auto")[0]
    assert not trainer.compiler.on and messages.text.count("goes on uncompiled") == 1
    for name, tensor in trainer.encoder.state_dict().items():
        if tensor.is_floating_point():
            torch.testing.assert_close(tensor, expected[name], atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "device", "expected"),
    [
        ("dataset=market", "cuda", True),
        ("dataset=market train.compile=Auto", "cpu", False),
        ("dataset=market train.compile='False'", "cuda", False),
        ("dataset=market train.epochs=5", "cuda", False),
        ("train.compile=true", "cpu", True),
    ],
)
def test_auto_compiles_only_a_long_run_on_cuda(arguments, device, expected):
    compiler = compiling.Compiler(settings_of(*arguments.split()).train, torch.device(device))
    assert (compiler.on, compiler.cuda_graphs) == (expected, False)


def test_inductor_takes_our_options(monkeypatch):
    seen, real = [], torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda *a, **k: seen.append(k["options"]) or real(*a, **k)
    )
    compiler = compiling.Compiler(settings_of("train.cuda_graphs=true").train, CUDA)
    compiler.wrap(torch.neg), compiler.wrap(torch.neg, replay=True)
    assert [options["triton.cudagraphs"] for options in seen] == [False, True]
    known = "triton.mix_order_reduction" in torch._inductor.list_options()
    assert seen[0].get("triton.mix_order_reduction") is (False if known else None)


def test_compiling_is_announced_and_is_no_part_of_the_training_time(
    tiny, tmp_path, monkeypatch, messages
):
    clock, lost = time.perf_counter, []
    monkeypatch.setattr(time, "perf_counter", lambda: clock() + sum(lost))

    def slow(graph, inputs):
        assert "Compiling the step" in messages.text
        lost.append(1e5)
        return graph

    monkeypatch.setattr(compiling, "BACKEND", slow)
    summary = fit(tiny, tmp_path, *SHALLOW, "train.compile=true")
    seconds, lane = summary["seconds"], summary["lanes"]["training"]
    assert min(seconds["compiling"], lane["compile"]) >= 4e5
    assert max(seconds["training"], lane["forward"]) < 1e5
    assert summary["images_per_second"] == pytest.approx(5 * 16 / seconds["training"])
    assert summary["diagnosis"]["cause"] == "compiling"


def test_a_step_with_a_source_compiles_all_at_once(tiny, source, monkeypatch):
    graphs, arguments = (
        collect_graphs(monkeypatch, "eager"),
        [*tiny, *SHALLOW, f"sources=[{source}]"],
    )
    trainer = trainer_of(*arguments, "train.compile=true")
    with trainer.refresher:
        losses, counts = zip(*((float(loss), len(graphs)) for loss in trainer.steps()), strict=True)
    assert len(set(counts)) == 1 and not counters["graph_break"]
    assert losses[:2] == pytest.approx(run(*arguments)[1][:2], rel=1e-3)
