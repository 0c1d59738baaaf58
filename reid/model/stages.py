"""One view of every backbone: a stem and four stages, each of which gives a feature map.

Stripes, truncation, freezing and layer decay are written once, against this view. Stages count
from 1, and stage 0 is the stem. A transformer's four stages are the quarters of its blocks.

Each class here adapts one family of backbones. An adapter holds no weights, so each of its methods
is given the network.
"""

from collections import OrderedDict
from typing import Any, NamedTuple

from timm.models import checkpoint_seq, group_parameters
from timm.models.resnet import ResNet
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from reid.model.backbones import RESNET_STAGES
from reid.support.errors import UserError, require

LAST_STAGE = 4
Net = Any  # A backbone. timm's models share methods, but no base class.


class Output(NamedTuple):
    """What a stage or a whole backbone gives. It has one of the two parts, or both."""

    maps: Tensor | None  # (batch, channels, h, w)
    vector: Tensor | None = None  # (batch, channels): a class token, or the network's own pooling


class Stages:
    """The adapter for any timm model, through timm's `forward_intermediates`.

    Where a method takes `x` and `done`, `x` is the images if `done` is 0, and otherwise what
    `run_prefix` gave for the first `done` stages.
    """

    can_split = False  # Whether it has `run_prefix`. If not, `done` is always 0.

    def __init__(self, net: Net) -> None:
        # timm describes each map that a model can give: the module behind it, and its stride.
        features = getattr(net, "feature_info", []) if hasattr(net, "forward_intermediates") else []
        # An isotropic network keeps one resolution throughout, as a plain transformer does.
        self.isotropic = len({feature["reduction"] for feature in features}) == 1

        self.feature_index: dict[int, int] = {}  # stage → the index of its map in timm's list
        self.last_module: dict[int, str] = {}  # stage → the name of the module that ends it
        if len(features) < LAST_STAGE:
            return
        for stage in range(1, LAST_STAGE + 1):
            if self.isotropic:
                index = len(features) * stage // LAST_STAGE - 1
            else:  # The stages are the last four maps.
                index = len(features) - LAST_STAGE + stage - 1
            self.feature_index[stage] = index
            self.last_module[stage] = features[index]["module"]

    def require_stage(self, stage: int) -> None:
        require(
            stage in self.last_module,
            f"model.stripes and model.frozen count four stages, and this backbone has no stage "
            f"{stage}. Set model.stripes=null and model.frozen=0.",
        )

    def depths(self, net: Net) -> dict[str, int]:
        """Each parameter's name → the number of its layer, from 0 for the stem."""
        matcher = net.group_matcher() if hasattr(net, "group_matcher") else {}
        return dict(group_parameters(net, matcher, reverse=True))

    def parameters_up_to(self, net: Net, stage: int) -> list[str]:
        """The names of the parameters in the stem and in the stages up to this one."""
        depths = self.depths(net)
        last_module = self.last_module[stage] + "."
        deepest = max(depth for name, depth in depths.items() if name.startswith(last_module))
        return [name for name, depth in depths.items() if depth <= deepest]

    def cut(self, net: Net, stage: int) -> nn.Module:
        """The network without what follows this stage. Use the result in place of `net`."""
        net.prune_intermediate_layers([self.feature_index[stage]])
        return net

    def recompute(self, net: Net) -> None:
        """Turn on gradient checkpointing, which keeps only each block's input for the backward."""
        try:
            net.set_grad_checkpointing()
        except (AssertionError, AttributeError) as error:
            raise UserError(
                "This backbone has no train.recompute. Use train.accumulate."
            ) from error

    def run_prefix(self, net: Net, images: Tensor, stop: int) -> Tensor:
        """Run the stem and the stages up to `stop`, and give the input of the next stage."""
        raise NotImplementedError

    def stage_outputs(self, net: Net, x: Tensor, done: int, wanted: list[int]) -> list[Output]:
        """The outputs of the `wanted` stages, which are given in rising order."""
        options = {
            "indices": [self.feature_index[stage] for stage in wanted],
            "intermediates_only": True,
            "norm": True,
        }
        if self.isotropic and getattr(net, "num_prefix_tokens", 0) > 0:
            found = net.forward_intermediates(x, return_prefix_tokens=True, **options)
            return [Output(maps, prefix_tokens[:, 0]) for maps, prefix_tokens in found]
        return [Output(maps) for maps in net.forward_intermediates(x, **options)]

    def final_output(self, net: Net, x: Tensor, done: int) -> Output:
        """The output of the whole network, with any layers that follow its last stage."""
        return _as_output(net, net(x))


class SequentialStages(Stages):
    """The adapter for a network that runs its children in turn: a ResNet, IBN-ResNet or OSNet."""

    can_split = True
    isotropic = False

    def __init__(self, net: Net) -> None:
        self.children = [name for name, _ in net.named_children()]
        self.checkpointed = False
        self.last_module = {}
        self.children_up_to = {0: 0}  # so many stages done → the number of children that have run
        for stage, name in enumerate(getattr(net, "stage_names", RESNET_STAGES), 1):
            if name in self.children:
                self.last_module[stage] = name
                self.children_up_to[stage] = self.children.index(name) + 1

    def depths(self, net: Net) -> dict[str, int]:
        """The children before the first stage are the stem. Each later child is one layer."""
        stem_length = self.children.index(self.last_module[1])
        depth_of = {name: max(0, at + 1 - stem_length) for at, name in enumerate(self.children)}
        return {name: depth_of[name.partition(".")[0]] for name, _ in net.named_parameters()}

    def cut(self, net: Net, stage: int) -> nn.Module:
        self.children = self._between(0, stage)
        return nn.Sequential(OrderedDict((name, getattr(net, name)) for name in self.children))

    def recompute(self, net: Net) -> None:
        self.checkpointed = True

    def run_prefix(self, net: Net, images: Tensor, stop: int) -> Tensor:
        return self._run(net, images, self._between(0, stop))

    def stage_outputs(self, net: Net, x: Tensor, done: int, wanted: list[int]) -> list[Output]:
        outputs = []
        for stage in wanted:
            x = self._run(net, x, self._between(done, stage))
            outputs.append(Output(x))
            done = stage
        return outputs

    def final_output(self, net: Net, x: Tensor, done: int) -> Output:
        remaining = self.children[self.children_up_to[done] :]
        return _as_output(net, self._run(net, x, remaining))

    def _between(self, done: int, stop: int) -> list[str]:
        """The children that follow stage `done`, up to the end of stage `stop`."""
        return self.children[self.children_up_to[done] : self.children_up_to[stop]]

    def _run(self, net: Net, x: Tensor, children: list[str]) -> Tensor:
        for name in children:
            child = getattr(net, name)
            has_blocks = name in self.last_module.values() and isinstance(child, nn.Sequential)
            x = checkpoint_seq(child, x) if self.checkpointed and has_blocks else child(x)
        return x


class TransformerStages(Stages):
    """The adapter for timm's VisionTransformer, which ViT, DeiT, DINO and CLIP share.

    Between its stages, `x` is (batch, tokens, channels). A map's index is that of its block.
    """

    can_split = True

    def run_prefix(self, net: Net, images: Tensor, stop: int) -> Tensor:
        return self._run(net, images, 0, stop)

    def stage_outputs(self, net: Net, x: Tensor, done: int, wanted: list[int]) -> list[Output]:
        outputs = []
        for stage in wanted:
            x = self._run(net, x, done, stage)
            tokens = net.norm(x)
            patches = tokens[:, net.num_prefix_tokens :]
            maps = patches.unflatten(1, net.patch_embed.grid_size).permute(0, 3, 1, 2)
            class_token = tokens[:, 0] if net.num_prefix_tokens else None
            outputs.append(Output(maps, class_token))
            done = stage
        return outputs

    def final_output(self, net: Net, x: Tensor, done: int) -> Output:
        tokens = net.norm(self._run(net, x, done, LAST_STAGE))
        return Output(None, net.forward_head(tokens))

    def _run(self, net: Net, x: Tensor, done: int, stop: int) -> Tensor:
        if done:
            first_block = self.feature_index[done] + 1
        else:
            x = net.norm_pre(net.patch_drop(net._pos_embed(net.patch_embed(x))))
            first_block = 0
        for index in range(first_block, self.feature_index[stop] + 1):
            block = net.blocks[index]
            x = checkpoint_seq([block], x) if net.grad_checkpointing else block(x)
        return x


def stages_of(net: nn.Module) -> Stages:
    """The adapter for this backbone's family."""
    if isinstance(net, ResNet | nn.Sequential):
        return SequentialStages(net)
    if isinstance(net, VisionTransformer) and len(net.blocks) >= LAST_STAGE:
        return TransformerStages(net)
    return Stages(net)


def _as_output(net: Net, x: Tensor) -> Output:
    if x.ndim == 2:
        return Output(None, x)
    if getattr(net, "output_fmt", None) == "NHWC":
        return Output(x.permute(0, 3, 1, 2))
    return Output(x)
