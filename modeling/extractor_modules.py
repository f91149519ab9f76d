"""The extractors of `modeling.extractors`, as they are trained."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from corpus.settings import TrainSettings
from modeling import ranks
from modeling.devices import in_bf16
from modeling.engine import Floats
from modeling.extractors import (
    BLOCKS,
    CONVOLUTIONS,
    LINK_STRIDE,
    POOL_SIDE,
    POOL_STRIDE,
    ConvNet,
    Convolution,
    Head,
    Scale,
)
from modeling.network import TransferModule, to_numpy

CENTRE_MOMENTUM = 0.1


class ConvolutionModule(nn.Module):
    def __init__(self, inputs: int, side: int, stride: int, outputs: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)
        self.norm = ranks.BatchNorm(outputs)

    def forward(self, maps: Tensor) -> Tensor:
        with in_bf16(maps.device):
            output: Tensor = self.convolution(maps)
        output = output.to(maps.dtype).permute(0, 2, 3, 1)
        normed: Tensor = self.norm(output.flatten(0, 2))
        return normed.view(output.shape).permute(0, 3, 1, 2)

    def fold(self) -> Convolution:
        scale, bias = self.norm.folded()
        return Convolution(
            *map(to_numpy, (self.convolution.weight * scale[:, None, None, None], bias))
        )


class ConvNetModule(nn.Module):
    centre: Tensor

    def __init__(self, scale: Scale) -> None:
        super().__init__()
        self._scale = scale
        channels = [len(scale.mean), *(outputs for _, _, outputs in CONVOLUTIONS)]
        self._convolutions = [
            ConvolutionModule(channels[number], *shape) for number, shape in enumerate(CONVOLUTIONS)
        ]
        self._links = [
            ConvolutionModule(channels[first], 1, LINK_STRIDE, channels[last + 1])
            for first, _, last in BLOCKS
        ]
        self.layers = nn.ModuleList(self._convolutions + self._links)
        self.register_buffer("centre", torch.zeros(channels[-1]))

    def forward(self, pixels: Floats) -> Tensor:
        own = self.centre.new_tensor(self._scale(pixels[ranks.share_of(len(pixels))]))
        convolve = self._convolutions
        maps = convolve[0](own.contiguous(memory_format=torch.channels_last)).relu()
        maps = functional.max_pool2d(maps, POOL_SIDE, POOL_STRIDE, POOL_SIDE // 2)
        for (first, second, last), link in zip(BLOCKS, self._links, strict=True):
            inner = convolve[second](convolve[first](maps).relu()).relu()
            maps = (convolve[last](inner) + link(maps)).relu()
        features = ranks.gather(maps.mean(dim=(2, 3)), len(pixels))
        # After a ReLU all features point much the same way, unless their mean is taken off.
        centre = features.mean(dim=0) if self.training else self.centre
        self.centre.lerp_(centre.detach(), CENTRE_MOMENTUM)
        return functional.normalize(features - centre)

    def fold(self) -> ConvNet:
        convolutions, links = (
            tuple(layer.fold() for layer in layers) for layers in (self._convolutions, self._links)
        )
        return ConvNet(self._scale, convolutions, links, to_numpy(self.centre))


class HeadModule(nn.Module):
    centre: Tensor

    def __init__(self, centre: Floats, settings: TrainSettings) -> None:
        super().__init__()
        self.register_buffer("centre", torch.tensor(centre))
        self.transfer = TransferModule(len(centre), settings)

    def forward(self, features: Floats) -> Tensor:
        vectors: Tensor = self.transfer(self.centre.new_tensor(features) - self.centre)
        return vectors

    def fold(self) -> Head:
        return Head(to_numpy(self.centre), self.transfer.fold())
