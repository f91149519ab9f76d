"""Put most of a transformer's multiplications into 8 bits, with no calibration data.

A few channels of a block's input are far larger than the rest, and rounding them all to one scale
ruins the model. So the residual stream is rotated, which changes no result and spreads those
channels over all. Out of a layer norm every channel is then near a standard normal, whatever the
input, and one fixed scale does. The two layers that write to the stream stay as they are.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

LIMIT = 4.0
"""In standard deviations."""


class EightBitLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.steps = nn.Buffer(weight.abs().amax(dim=1, keepdim=True).clamp(min=1e-12) / 127)
        self.levels = nn.Buffer((weight / self.steps).round().to(torch.int8))
        self.bias = nn.Buffer(bias)

    def forward(self, inputs: Tensor) -> Tensor:
        return nn.functional.linear(inputs, self.levels.float() * self.steps, self.bias)


class RoundedNorm(nn.Module):
    def __init__(self, eps: float) -> None:
        super().__init__()
        self.eps = eps

    def forward(self, inputs: Tensor) -> Tensor:
        normal = nn.functional.layer_norm(inputs, inputs.shape[-1:], eps=self.eps)
        return torch.fake_quantize_per_tensor_affine(normal, LIMIT / 128, 128, 0, 255)


def blocks_of(tower: nn.Module) -> list[Any]:
    """Those that normalise first, as CLIP's and SigLIP's do. BERT's do not."""
    return [part for part in tower.modules() if hasattr(part, "layer_norm2")]


@torch.no_grad()
def quantise(blocks: Sequence[Any]) -> None:
    """In place. They must follow one another."""
    if not blocks:
        return
    turn = _rotation(blocks[0].mlp.fc1.in_features)
    for block in blocks:
        for name in ("q_proj", "k_proj", "v_proj"):
            layer = getattr(block.self_attn, name)
            setattr(block.self_attn, name, _reading(block.layer_norm1, layer, turn))
        block.mlp.fc1 = _reading(block.layer_norm2, block.mlp.fc1, turn)
        block.layer_norm1 = RoundedNorm(block.layer_norm1.eps)
        block.layer_norm2 = RoundedNorm(block.layer_norm2.eps)
        for writer in (block.self_attn.out_proj, block.mlp.fc2):
            writer.weight.copy_(turn.T @ writer.weight)
            writer.bias.copy_(writer.bias @ turn)
    blocks[0].register_forward_pre_hook(lambda _, given: (given[0] @ turn, *given[1:]))
    blocks[-1].register_forward_hook(lambda _, __, stream: stream @ turn.T)


def _reading(norm: nn.LayerNorm, layer: nn.Linear, turn: Tensor) -> EightBitLinear:
    """The layer as it reads the rotated stream, with the norm's own scale and shift taken in."""
    return EightBitLinear((layer.weight * norm.weight) @ turn, layer(norm.bias))


def _rotation(width: int) -> Tensor:
    """A random one that leaves the all-ones direction alone, and so a layer norm's mean."""
    noise = torch.randn(2, width, width, generator=torch.Generator().manual_seed(0)).double()
    noise[:, :, 0] = 1
    one, other = torch.linalg.qr(noise).Q
    return torch.Tensor.float(one @ other.T)
