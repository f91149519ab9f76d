"""Cut an index down, with no model and no shards: for `forget`, repair and `rollback`."""

from collections.abc import Collection

from corpus.errors import InputError
from corpus.indexes import Contents, read_contents, read_hidden
from corpus.keys import KeyTable, to_keys, to_names
from corpus.marks import Marks
from corpus.posts import current_columns
from corpus.privacy import mask_post
from corpus.settings import BackboneSettings
from corpus.snapshots import Live
from corpus.workspace import Workspace, Writer
from modeling.model_unit import backbone_of
from modeling.weights import backbone_folder
from retrieval.assembly import Piece, commit_segment
from retrieval.covers import cover, sound_covers
from retrieval.index import commit_index, segment_name, stamps_in
from retrieval.segment import Segment, each_post


def erase_from_index(workspace: Workspace, live: Live, marks: Marks) -> Live:
    index = workspace.indexes[live.index]
    contents, before = read_contents(index), read_hidden(index)
    after: dict[str, set[str]] = {}
    for name, hidden in before.items():
        segment = Segment(workspace.segments[name])
        if not (touched := segment.censored(marks)):
            after[name] = hidden
            continue
        posts = enumerate(each_post(segment.posts))
        left = (touched.get(row, post) for row, post in posts if post.stamp not in hidden)
        if kept := {post.stamp: post for post in left if post}:
            erased = segment_name(contents, kept)
            if erased not in workspace.segments:
                piece = Piece.of_segment(segment, list(kept.values()))
                commit_segment(workspace.segments, erased, [piece])
            after[erased] = set()
    if after == before:
        return live
    covers = cover(workspace, contents.covers, after) if contents.covers else ()
    return _commit_cut(workspace, contents.model_copy(update={"covers": covers}), after)


def without_numbers(workspace: Workspace, live: Live) -> Live:
    """For an index that was made with masking off. `index` puts the masked forms back."""
    contents = read_contents(workspace.indexes[live.index])
    segments = (Segment(workspace.segments[name]) for name in contents.segments)
    posts = (post for segment in segments for post in each_post(segment.posts))
    marks = Marks(
        posts=frozenset(post.id for post in posts if mask_post(post) != post),
        images=frozenset(key for key, shown in contents.admitted.items() if shown == "plain"),
    )
    return erase_from_index(workspace, live, marks)


def without_damage(workspace: Workspace, live: Live, damaged: Collection[str]) -> Live:
    """What is left stays searchable until `index` has filled the gaps."""
    is_lost = f"indexes/{live.index}" in damaged
    if (
        is_lost
        or f"dictionaries/{read_contents(workspace.indexes[live.index]).dictionary}" in damaged
    ):
        nothing = Contents(model=live.model, recipe="", made_of=None, segments=(), has_gaps=True)
        return commit_index(workspace, nothing, {})
    index = workspace.indexes[live.index]
    contents, hidden = read_contents(index), read_hidden(index)
    sound = {name: stamps for name, stamps in hidden.items() if f"segments/{name}" not in damaged}
    readable = [name for name in contents.covers if f"covers/{name}" not in damaged]
    covers = sound_covers(workspace, readable, sound)
    if (sound, covers) == (hidden, contents.covers):
        return live
    changes = {"covers": covers, "has_gaps": contents.has_gaps or sound != hidden}
    return _commit_cut(workspace, contents.model_copy(update=changes), sound)


def roll_back(writer: Writer, backbone: BackboneSettings) -> Live:
    """Switch to the previous model and its index, without what was removed or edited since."""
    workspace, snapshot = writer.workspace, writer.snapshot
    if not (snapshot.live and (target := snapshot.rollback)):
        raise InputError(
            "there is no earlier model to go back to; to undo a rollback, run "
            "`tuwen train --promote` and then `tuwen run`"
        )
    backbone_folder(backbone_of(workspace.models[target.model], backbone))  # or no search works
    index = workspace.indexes[target.index]
    current = KeyTable()
    for _, own in current_columns(workspace.batches, snapshot.batches, "stamp"):
        current.add(to_keys(own["stamp"]))
    before = read_hidden(index)
    after = {
        name: hidden.union(to_names(held[~current.has(held)]))
        for name, hidden in before.items()
        for held in [stamps_in(workspace.segments[name])]
    }
    live = target if after == before else _commit_cut(workspace, read_contents(index), after)
    withdrawn = {snapshot.live.model, snapshot.accepted or snapshot.live.model} - {target.model}
    barred = tuple(sorted({*snapshot.barred, *withdrawn}))
    writer.publish(live=live, accepted=target.model, rollback=None, barred=barred)
    return live


def _commit_cut(workspace: Workspace, contents: Contents, hidden: dict[str, set[str]]) -> Live:
    return commit_index(workspace, contents.model_copy(update={"made_of": None}), hidden)
