"""What an index is made of. Reading this needs none of the search libraries."""

from corpus.errors import InputError
from corpus.records import Document
from corpus.workspace import Workspace


class Contents(Document):
    model: str
    shards: tuple[str, ...]
    segments: tuple[str, ...]


def live_index(workspace: Workspace) -> Contents:
    live = workspace.snapshot().live
    if live is None:
        raise InputError(f"{workspace.location} has no index yet; `tuwen run` builds one")
    return Contents.model_validate(workspace.indexes[live.index].manifest.details)
