"""One view of every backbone: a stem and four stages, each of which gives a feature map.

Stripes, truncation, freezing and layer decay are written once, against this view. Stage 0 is the
stem. A transformer's four stages are the quarters of its blocks. An adapter holds no weights, so
each of its methods is given the network.
"""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, NamedTuple

from timm.models import checkpoint_seq, group_parameters
from timm.models.resnet import ResNet
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from reid.model.backbones import STAGES
from reid.support.errors import require

LAST = 4
Net = Any  # A backbone. timm's models share methods, but no base class.


class Output(NamedTuple):
    maps: Tensor | None  # (batch, channels, h, w)
    vector: Tensor | None = None  # (batch, channels): a class token, or the network's own pooling


class Stages:
    """Any timm model, through `forward_intermediates`. It can only be run from its start."""

    splits = False  # Whether `run` can stop after one stage, and `outputs` go on from there.

    def __init__(self, net: Net) -> None:
        info = getattr(net, "feature_info", []) if hasattr(net, "forward_intermediates") else []
        self.flat = len({entry["reduction"] for entry in info}) == 1  # A plain transformer.
        quarters = [len(info) * stage // LAST - 1 for stage in range(1, LAST + 1)]
        places = quarters if self.flat else list(range(len(info)))[-LAST:]
        # For each stage: its place among the network's features, and the module that ends it.
        self.places = dict(enumerate(places, 1)) if len(info) >= LAST else {}
        self.ends = {stage: info[at]["module"] for stage, at in self.places.items()}

    def require(self, stage: int) -> None:
        require(
            stage in self.ends,
            f"model.stripes and model.frozen count four stages, and this backbone has no stage "
            f"{stage}. Set model.stripes=null and model.frozen=0.",
        )

    def depths(self, net: Net) -> dict[str, int]:
        """Each parameter's layer, from 0 for the stem."""
        matcher = net.group_matcher() if hasattr(net, "group_matcher") else {}
        return dict(group_parameters(net, matcher, reverse=True))

    def parameters_up_to(self, net: Net, stage: int) -> list[str]:
        """The names of the parameters in the stem and in the stages up to this one."""
        depths, end = self.depths(net), self.ends[stage] + "."
        last = max(depth for name, depth in depths.items() if name.startswith(end))
        return [name for name, depth in depths.items() if depth <= last]

    def cut(self, net: Net, stage: int) -> nn.Module:
        """The network without what follows this stage."""
        net.prune_intermediate_layers([self.places[stage]])
        return net

    def recompute(self, net: Net) -> None:
        """Keep only each block's input for the backward pass."""
        try:
            net.set_grad_checkpointing()
        except (AssertionError, AttributeError):
            require(False, "This backbone has no train.recompute. Use train.accumulate.")

    def run(self, net: Net, images: Tensor, stop: int) -> Tensor:
        """What stage `stop` hands on."""
        raise NotImplementedError

    def outputs(self, net: Net, x: Tensor, done: int, wanted: list[int]) -> Iterator[Output]:
        """The wanted stages' outputs, from images, or from what stage `done` ≥ 1 handed on."""
        options = {"indices": [self.places[stage] for stage in wanted], "intermediates_only": True}
        if self.flat and getattr(net, "num_prefix_tokens", False):
            found = net.forward_intermediates(x, norm=True, return_prefix_tokens=True, **options)
            return (Output(maps, tokens[:, 0]) for maps, tokens in found)
        return map(Output, net.forward_intermediates(x, norm=True, **options))

    def whole(self, net: Net, x: Tensor, done: int) -> Output:
        """The output of the network as it stands, with any layers after its last stage."""
        return _output(net, net(x))


class Chain(Stages):
    """A network that is its children, one after another: a ResNet, an IBN-ResNet or OSNet."""

    splits, flat = True, False

    def __init__(self, net: Net) -> None:
        self.names = [name for name, _ in net.named_children()]
        ends = getattr(net, "stage_names", STAGES)
        self.ends = {stage: name for stage, name in enumerate(ends, 1) if name in self.names}
        self.places = {0: 0} | {s: self.names.index(name) + 1 for s, name in self.ends.items()}
        self.checkpointed = False

    def depths(self, net: Net) -> dict[str, int]:
        first = self.places[1] - 1
        layers = [self.names[:first], *([name] for name in self.names[first:])]
        depth = {name: at for at, names in enumerate(layers) for name in names}
        return {name: depth[name.partition(".")[0]] for name, _ in net.named_parameters()}

    def cut(self, net: Net, stage: int) -> nn.Module:
        self.names = self.names[: self.places[stage]]
        return nn.Sequential(OrderedDict((name, getattr(net, name)) for name in self.names))

    def recompute(self, net: Net) -> None:
        self.checkpointed = True

    def run(self, net: Net, images: Tensor, stop: int) -> Tensor:
        return self._through(net, images, self.names[: self.places[stop]])

    def outputs(self, net: Net, x: Tensor, done: int, wanted: list[int]) -> Iterator[Output]:
        for stage in wanted:
            x = self._through(net, x, self.names[self.places[done] : self.places[stage]])
            done = stage
            yield Output(x)

    def whole(self, net: Net, x: Tensor, done: int) -> Output:
        return _output(net, self._through(net, x, self.names[self.places[done] :]))

    def _through(self, net: Net, x: Tensor, names: list[str]) -> Tensor:
        for name in names:
            layer = getattr(net, name)
            blocks = self.checkpointed and isinstance(layer, nn.Sequential)
            x = checkpoint_seq(layer, x) if blocks and name in self.ends.values() else layer(x)
        return x


class Tokens(Stages):
    """timm's VisionTransformer, which ViT, DeiT, DINO and CLIP share."""

    splits = True

    def run(self, net: Net, images: Tensor, stop: int) -> Tensor:
        return self._through(net, images, 0, stop)

    def outputs(self, net: Net, x: Tensor, done: int, wanted: list[int]) -> Iterator[Output]:
        for stage in wanted:
            x, done = self._through(net, x, done, stage), stage
            tokens, extra = net.norm(x), net.num_prefix_tokens
            maps = tokens[:, extra:].unflatten(1, net.patch_embed.grid_size).permute(0, 3, 1, 2)
            yield Output(maps, tokens[:, 0] if extra else None)

    def whole(self, net: Net, x: Tensor, done: int) -> Output:
        return Output(None, net.forward_head(net.norm(self._through(net, x, done, LAST))))

    def _through(self, net: Net, x: Tensor, done: int, stop: int) -> Tensor:
        if not done:
            x = net.norm_pre(net.patch_drop(net._pos_embed(net.patch_embed(x))))
        for at in range(self.places.get(done, -1) + 1, self.places[stop] + 1):
            x = checkpoint_seq([net.blocks[at]], x) if net.grad_checkpointing else net.blocks[at](x)
        return x


def stages_of(net: nn.Module) -> Stages:
    if isinstance(net, ResNet | nn.Sequential):
        return Chain(net)
    tokens = isinstance(net, VisionTransformer) and len(net.blocks) >= LAST
    return Tokens(net) if tokens else Stages(net)


def _output(net: Net, x: Tensor) -> Output:
    if x.ndim == 2:
        return Output(None, x)
    return Output(x.permute(0, 3, 1, 2) if getattr(net, "output_fmt", None) == "NHWC" else x)
