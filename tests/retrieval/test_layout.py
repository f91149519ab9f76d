from tempfile import TemporaryDirectory
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from corpus.indexes import Contents
from corpus.keys import to_keys, to_names
from corpus.records import Post
from corpus.rewriting import write_batches
from corpus.workspace import Workspace
from retrieval.layout import lay_out
from retrieval.segment import POST_ROWS, STAMPS

POSTS = [Post("s", f"http://s/{n // 2}", title=str(n)) for n in range(16)]
SOME = st.lists(st.sampled_from(POSTS), min_size=1, unique_by=lambda post: post.id)


@given(st.lists(SOME, max_size=4, unique_by=frozenset), st.lists(SOME, max_size=9))
def test_each_current_post_is_shown_by_the_first_segment_that_has_it_or_a_new_one(batches, held):
    with TemporaryDirectory() as folder, patch("retrieval.layout.SEGMENT_ROWS", 3 * POST_ROWS):
        workspace, current, names = Workspace(folder), {}, []
        for posts in batches:
            names += write_batches(workspace.batches, ((post, {}) for post in posts), ())
            current |= {post.id: (post.stamp, names[-1]) for post in posts}
        homes = dict(current.values())
        missing, kept = set(homes), {}
        for name, posts in enumerate(held):
            stamps = {post.stamp for post in posts}
            workspace.segments.commit(str(name), {STAMPS: to_keys(stamps).tobytes()})
            kept[str(name)] = stamps & missing, stamps - missing
            missing -= stamps
        for name, (shown, hidden) in list(kept.items()):
            if len(hidden) > len(shown) or len(held) >= 8:
                missing |= kept.pop(name)[0]
        base = Contents(model="", recipe="", made_of=None, segments=map(str, range(len(held))))
        layout = lay_out(workspace, base, base, workspace.batches, names)
    assert layout.kept == {name: hidden for name, (_, hidden) in kept.items()}
    new = [(unit, to_names(own)) for run in layout.new.values() for unit, own in run.items()]
    assert [(unit, sorted(own)) for unit, own in new] == [
        (name, own) for name in names if (own := sorted(s for s in missing if homes[s] == name))
    ]
    sizes = [[len(own) for own in run.values()] for run in layout.new.values()]
    assert all(sum(own) >= 3 for own in sizes[:-1]) and all(sum(own[:-1]) < 3 for own in sizes)
