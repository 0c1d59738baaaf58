"""OSNet (Zhou et al., "Omni-Scale Feature Learning for Person Re-Identification", 2019).

A block adds up four streams of one to four light convolutions, each weighed by a shared gate. The
layers have the names of the published weights.
"""

from collections import OrderedDict

from torch import Tensor, nn

# name → the share of the full width
OSNETS = {"osnet_x1_0": 1.0, "osnet_x0_75": 0.75, "osnet_x0_5": 0.5, "osnet_x0_25": 0.25}
# The published sizes: the full channels of the stem and the three groups of blocks, and the length
# of the feature.
WIDTHS = (64, 256, 384, 512)
FEATURES = 512


class OSNet(nn.Sequential):
    """It pools by itself, since the published feature is the output of a layer after pooling."""

    stage_names = ("conv2", "conv3", "conv4", "conv5")

    def __init__(self, name: str) -> None:
        stem, early, middle, late = (round(width * OSNETS[name]) for width in WIDTHS)
        layers: dict[str, nn.Module] = {
            "conv1": _convolution(3, stem, size=7, stride=2),
            "maxpool": nn.MaxPool2d(3, 2, padding=1),
            "conv2": nn.Sequential(_Block(stem, early), _Block(early, early), _halving(early)),
            "conv3": nn.Sequential(_Block(early, middle), _Block(middle, middle), _halving(middle)),
            "conv4": nn.Sequential(_Block(middle, late), _Block(late, late)),
            "conv5": _convolution(late, late),
            "pool": nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
            "fc": nn.Sequential(nn.Linear(late, FEATURES), nn.BatchNorm1d(FEATURES), nn.ReLU()),
        }
        super().__init__(OrderedDict(layers))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        inner = outputs // 4
        self.conv1 = _convolution(inputs, inner)
        self.conv2a = _light(inner)
        self.conv2b = _stream(inner, depth=2)
        self.conv2c = _stream(inner, depth=3)
        self.conv2d = _stream(inner, depth=4)
        self.gate = _named(
            pool=nn.AdaptiveAvgPool2d(1),
            fc1=nn.Conv2d(inner, inner // 16, 1),
            relu=nn.ReLU(),
            fc2=nn.Conv2d(inner // 16, inner, 1),
            sigmoid=nn.Sigmoid(),
        )
        self.conv3 = _convolution(inner, outputs, relu=False)
        same = inputs == outputs
        self.downsample = nn.Identity() if same else _convolution(inputs, outputs, relu=False)

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.conv1(x)
        streams = (path(narrow) for path in (self.conv2a, self.conv2b, self.conv2c, self.conv2d))
        gated = sum(stream * self.gate(stream) for stream in streams)
        return (self.conv3(gated) + self.downsample(x)).relu()


def _named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def _convolution(
    inputs: int, outputs: int, size: int = 1, stride: int = 1, relu: bool = True
) -> nn.Module:
    return _named(
        conv=nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False),
        bn=nn.BatchNorm2d(outputs),
        relu=nn.ReLU(inplace=True) if relu else nn.Identity(),
    )


def _light(channels: int) -> nn.Module:
    """A 1×1 convolution, then a 3×3 one on each channel alone."""
    return _named(
        conv1=nn.Conv2d(channels, channels, 1, bias=False),
        conv2=nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False),
        bn=nn.BatchNorm2d(channels),
        relu=nn.ReLU(inplace=True),
    )


def _stream(channels: int, depth: int) -> nn.Module:
    return nn.Sequential(*(_light(channels) for _ in range(depth)))


def _halving(channels: int) -> nn.Module:
    return nn.Sequential(_convolution(channels, channels), nn.AvgPool2d(2))
