"""Arithmetic across the processes of a training. With one process, none of it does anything.

Every process has the whole batch, runs the layers on its own share of the rows, gathers the
results and computes the whole loss. All therefore take the same steps, however the rows divide.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def shared_out(layers: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """`layers(rows)`, with gradients, of which this process computes a share that may be empty."""
    if count() == 1:
        return layers(rows)
    start, end = (len(rows) * edge // count() for edge in (rank(), rank() + 1))
    return _total(functional.pad(layers(rows[start:end]), (0, 0, start, len(rows) - end)))


def average_gradients(parameters: Iterable[nn.Parameter]) -> None:
    """Each process's loss is the whole loss, so their sum would count it once for each."""
    if count() == 1:
        return
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    sizes = [gradient.numel() for gradient in gradients]
    flat = _total(torch.cat([gradient.flatten() for gradient in gradients])) / count()
    for gradient, part in zip(gradients, torch.split(flat, sizes), strict=True):
        gradient.copy_(part.view_as(gradient))


class BatchNorm(nn.BatchNorm1d):
    """Over the rows of all processes. torch's SyncBatchNorm does not run on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if count() == 1 or not self.training:
            return super().forward(input)
        assert self.running_mean is not None and self.running_var is not None and self.momentum
        rows = _total(input.new_tensor(len(input)))
        mean = _total(input.sum(dim=0)) / rows
        variance = _total((input - mean).square().sum(dim=0)) / rows
        with torch.no_grad():
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(variance * rows / (rows - 1), self.momentum)
        return (input - mean) * (variance + self.eps).rsqrt() * self.weight + self.bias


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, part: Tensor) -> Tensor:
        total = part.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _total(gradient)


_total: Callable[[Tensor], Tensor] = _Total.apply
