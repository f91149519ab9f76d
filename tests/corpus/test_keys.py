from tempfile import TemporaryDirectory

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from corpus.disk_dict import DiskDict
from corpus.keys import ABSENT, Checksums, DistinctKeys, KeyTable, to_keys, to_names
from corpus.posts import current_rows, with_outdated
from corpus.records import Post, Text
from corpus.rewriting import write_batches
from corpus.workspace import Workspace

# numpy drops the zero bytes that end a string, so those are the keys to try.
NAMES = st.tuples(*[st.sampled_from(["00", "01", "ff"])] * 3).map(
    lambda some: f"{some[0]}{'00' * 13}{some[1]}{some[2]}"
)


@given(st.lists(st.lists(NAMES, max_size=9), max_size=12), st.lists(NAMES))
def test_a_table_of_keys_answers_as_a_dict_does(additions, asked):
    table, distinct, plain = KeyTable(), DistinctKeys(), {}
    for number, names in enumerate(additions):
        assert to_names(to_keys(names)) == names
        assert list(Checksums(name * 2 for name in names)) == [name * 2 for name in names]
        table.add(to_keys(names), np.full(len(names), number << 8, np.int32))
        distinct.add(to_keys(names))
        for name in names:
            plain.setdefault(name, set()).add(number << 8)
    for name, number in zip(asked, table.find(to_keys(asked)), strict=True):
        assert number in plain.get(name, {ABSENT})
    assert distinct.count == len(plain)


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.none() | st.sampled_from(["", "\ud83d"]))))
def test_a_dict_on_disk_is_a_dict(changes):
    plain = {"c": Text("第", "一"), "a": Text("", "")}
    on_disk = DiskDict(Text._make, plain.items())
    for key, body in changes:
        if body is None:
            assert on_disk.pop(key, None) == plain.pop(key, None)
        else:
            on_disk[key] = plain[key] = Text(key, body)
    assert (list(on_disk.items()), list(on_disk)) == (list(plain.items()), list(plain))
    assert (list(on_disk.scan("key")), len(on_disk)) == (sorted(plain.items()), len(plain))


@given(st.lists(st.dictionaries(st.integers(0, 5), st.booleans(), min_size=1), max_size=6))
def test_a_post_is_current_in_the_last_unit_that_mentions_it(changes):
    with TemporaryDirectory() as folder:
        units, names, homes, held = Workspace(folder).batches, [], {}, []
        for turn, change in enumerate(changes):
            posts = {Post("s", f"http://s/{n}", title=str(turn)): on for n, on in change.items()}
            removed = {post.id for post in posts if not posts[post]}
            kept = [(post, {}) for post in posts if posts[post]]
            (name,) = write_batches(units, kept, [*removed, f"{turn:032}"])
            names.append(name)
            held.append({post.id for post, _ in kept})
            homes = {key: home for key, home in homes.items() if key not in removed}
            homes |= dict.fromkeys(held[-1], name)
        rows = [(row["id"], row["unit"]) for row in current_rows(units, names)]
        assert sorted(rows) == sorted(homes.items())
        assert [outdated for _, outdated in with_outdated(units, names)] == [
            {key for key in ids if homes.get(key) != name}
            for name, ids in zip(names, held, strict=True)
        ]
