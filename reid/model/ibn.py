"""IBN-ResNet, variant a (Pan et al., "Two at Once", 2018).

In the first three stages, each block's first norm is an InstanceNorm on half of the channels, which
removes much of an image's own light and colour cast. The names are those of the published weights.
"""

from typing import Any

import torch
from torch import Tensor, nn

# Each IBN-ResNet's name → that of the plain timm ResNet from which it is made.
IBN_RESNETS = {f"resnet{depth}_ibn_a": f"resnet{depth}" for depth in (18, 34, 50, 101)}


class InstanceBatchNorm(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.IN = nn.InstanceNorm2d(channels // 2, affine=True)
        self.BN = nn.BatchNorm2d(channels - channels // 2)

    def forward(self, x: Tensor) -> Tensor:
        first, second = x.split([self.IN.num_features, self.BN.num_features], 1)
        halves = [self.IN(first), self.BN(second)]
        return torch.cat([half.contiguous(memory_format=torch.channels_last) for half in halves], 1)


def add_instance_norms(resnet: Any) -> nn.Module:
    for block in (*resnet.layer1, *resnet.layer2, *resnet.layer3):
        block.bn1 = InstanceBatchNorm(block.bn1.num_features)
    return resnet
