"""Arithmetic across the processes of a training. With one process, none of it does anything.

Every process has the whole batch, runs the layers on its own share of the rows, gathers the
results and computes the whole loss. All therefore take the same steps, however the rows divide.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def share_of(rows: int) -> slice:
    """This process's, which may be empty."""
    return slice(rows * rank() // count(), rows * (rank() + 1) // count())


def gather(own: Tensor, rows: int) -> Tensor:
    """The shares of all processes, in order and with gradients."""
    if count() == 1:
        return own
    share = share_of(rows)
    return _total(functional.pad(own, (0, 0, share.start, rows - share.stop)))


def average_gradients(parameters: Sequence[nn.Parameter]) -> None:
    """Each process's loss is the whole loss, so their sum would count it once for each."""
    if count() == 1:
        return
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    flat = _total(torch.cat([gradient.flatten() for gradient in gradients])).div_(count())
    parts = torch.split(flat, [parameter.numel() for parameter in parameters])
    for parameter, part in zip(parameters, parts, strict=True):
        parameter.grad = part.view_as(parameter)


class BatchNorm(nn.BatchNorm1d):
    """Over the rows of all processes. torch's SyncBatchNorm does not run on a CPU."""

    def folded(self) -> tuple[Tensor, Tensor]:
        """The scale and the shift that it comes to once it is frozen."""
        assert self.running_var is not None and self.running_mean is not None
        scale = self.weight / (self.running_var + self.eps).sqrt()
        return scale, self.bias - self.running_mean * scale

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
