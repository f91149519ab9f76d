"""Where torch runs."""

import torch


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def in_bf16(device: torch.device) -> torch.autocast:
    """For layers, on a GPU that has it. Statistics, scores and losses stay in full precision."""
    has_bf16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16)
