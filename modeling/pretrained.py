"""Load a transformers model from a folder, with all of its weights and none of its code."""

from pathlib import Path
from typing import Any

import torch
import transformers


def load_pretrained(folder: Path, unused: str | None = None) -> Any:
    """Weights whose names hold `unused` may be missing."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, loading = transformers.AutoModel.from_pretrained(
        folder, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
    )
    # transformers would fill them at random.
    if missing := sorted(key for key in loading["missing_keys"] if not unused or unused not in key):
        raise ValueError(f"it has no weights for {missing[0]}")
    return model
