"""The result of fine-tuning the backbone. Unlike the fine-tuning itself, it needs no torch."""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from corpus.digests import sha256
from corpus.errors import WorkspaceError
from corpus.store import Store
from corpus.units import Units
from corpus.workspace import CHECKPOINTS
from modeling.curves import Curves
from modeling.weights import Backbone, unpack_fine_tuning

FINE_TUNED = "fine_tuned.safetensors"
KEYS = "keys.json"


class FineTuned(NamedTuple):
    weights: bytes | None = None
    """Those that differ from the pretrained backbone's."""
    summary: str = ""
    curves: Curves = Curves()
    keys: Sequence[str] = ()
    """Of its posts and media, where those may be others than the rest of the model's."""

    def applied_to(self, backbone: Backbone) -> Backbone:
        """Ready to load."""
        if not (weights := self.weights):
            return backbone
        backbone = backbone.model_copy(update={"fine_tuning": sha256(weights)})
        unpack_fine_tuning(backbone, lambda: weights)
        return backbone


def made_once(store: Store, name: str, make: Callable[[], FineTuned]) -> FineTuned:
    """It waits among the checkpoints until its model is committed, which may be hours later."""
    units = Units(store, f"{CHECKPOINTS}/{name}")
    try:
        unit = units["result"]
        weights = unit.read(FINE_TUNED) or None
        details, keys = unit.manifest.details, json.loads(unit.read(KEYS))
        return FineTuned(weights, details["summary"], Curves(*details["curves"]), keys)
    except WorkspaceError:  # it is not there, or is damaged
        units.delete("result")
    made = make()
    details = {"summary": made.summary, "curves": made.curves}
    files = {FINE_TUNED: made.weights or b"", KEYS: json.dumps(made.keys).encode()}
    units.commit("result", files, details=details)
    return made
