"""What people touch: the command line, the Python API, the HTTP API, the search page, the demo.

May import every other package, and does so only inside the command or the call that needs it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from corpus.errors import (
        BusyError,
        DamagedError,
        InputError,
        ModelUnavailableError,
        TuwenError,
        UnreadableError,
        WorkspaceError,
    )
    from corpus.records import Post
    from flows.outcome import Outcome, SourcesFailedError
    from retrieval.hits import Hit
    from tuwen.api import Workspace
    from tuwen.status import Status

__all__ = [
    "BusyError",
    "DamagedError",
    "Hit",
    "InputError",
    "ModelUnavailableError",
    "Outcome",
    "Post",
    "SourcesFailedError",
    "Status",
    "TuwenError",
    "UnreadableError",
    "Workspace",
    "WorkspaceError",
]
_HOMES = {
    "Hit": "retrieval.hits",
    "Outcome": "flows.outcome",
    "Post": "corpus.records",
    "SourcesFailedError": "flows.outcome",
    "Status": "tuwen.status",
    "Workspace": "tuwen.api",
}

if not TYPE_CHECKING:  # or a misspelt name would pass a type check

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'tuwen' has no attribute '{name}'")
        return getattr(import_module(_HOMES.get(name, "corpus.errors")), name)

    def __dir__() -> list[str]:
        return __all__
