"""The step under torch.compile. Tracing is real; only the code generation is left out."""

import pytest
import torch
from torch._dynamo.utils import counters

from reid import UserError
from reid.training import compiling
from tests.helpers import METHODS, settings_of, trainer_of

CUDA = torch.device("cuda", 0)
SMALL = ["model.backbone=micro", "train.steps=2", "model.bn_group=8", "optim.name=sgd"]


def run(*arguments):
    trainer, losses, shapes = trainer_of(*arguments), [], set()
    with trainer.refresher:
        for loss in trainer.steps():
            targets = trainer.generation.targets
            losses.append(float(loss))
            shapes.add((len(trainer.memory.rows), getattr(targets.positives, "shape", None)))
    return trainer, losses, shapes


@pytest.mark.parametrize("method", [*METHODS, "camera_proxy method.online=true train.teacher=0.9"])
def test_the_step_compiles_whole_and_only_once(tiny, method, monkeypatch):
    graphs, backend = [], torch._dynamo.lookup_backend("aot_eager" if " " in method else "eager")
    monkeypatch.setattr(compiling, "BACKEND", lambda *a: graphs.append(a[0]) or backend(*a))
    arguments = [*tiny, *SMALL, "optim.lr=0.01", *f"method={method}".split()]
    counters.clear()
    with torch._dynamo.config.patch(error_on_recompile=True):
        trainer, losses, shapes = run(*arguments, "train.compile=true")
    assert len(shapes) > 1 and trainer.refresher.installed == 3  # An install changed a shape.
    assert len(graphs) == 4 and not counters["graph_break"]
    assert losses[:2] == pytest.approx(run(*arguments)[1][:2], rel=1e-3)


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
            run(*tiny, *SMALL, "train.compile=true")
    expected = run(*tiny, *SMALL, "train.epochs=1")[0].encoder.state_dict()

    start = compiling.Compiler.__init__
    monkeypatch.setattr(  # `auto` compiles only on CUDA.
        compiling.Compiler, "__init__", lambda self, config, _: start(self, config, CUDA)
    )
    trainer = run(*tiny, *SMALL, "train.epochs=1", "train.compile=auto")[0]
    assert not trainer.compiler.on and messages.text.count("goes on uncompiled") == 1
    for name, tensor in trainer.encoder.state_dict().items():
        if tensor.is_floating_point():
            torch.testing.assert_close(tensor, expected[name], atol=1e-4, rtol=1e-3)


def test_auto_compiles_on_cuda_only_and_cuda_graphs_are_off():
    config = settings_of().train
    on_cuda, on_cpu = (compiling.Compiler(config, torch.device(d)) for d in ("cuda", "cpu"))
    assert (on_cuda.on, on_cuda.cuda_graphs, on_cpu.on) == (True, False, False)
