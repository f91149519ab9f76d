"""Any sequence of operations, each perhaps cut off at any write, against a dict of posts."""

import shutil
from datetime import date
from functools import partial
from itertools import count
from tempfile import mkdtemp
from types import SimpleNamespace

import hypothesis
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from corpus.batches import BatchWriter, current_versions
from corpus.digests import sha256
from corpus.folder import Folder
from corpus.garbage import collect_garbage
from corpus.marks import Marks
from corpus.records import Media, Post
from corpus.reports import add_batch
from corpus.takedowns import order_takedown, read_marks, visible_posts
from corpus.verification import verify
from corpus.workspace import Workspace
from pipelines.runner import Runner
from retrieval.upkeep import roll_back
from tests.parts import backfill, changed, files_holding, picture, run_steps, searchable

NAMES = st.integers(0, 5)
CUTS = st.none() | st.integers(0, 25)
PICTURES = {sha256(data): data for data in map(picture, range(4))}


class Cut(BaseException):
    """Like a kill, it is caught by nothing, and no write follows it."""


def make_post(name, version):
    media = (Media(list(PICTURES)[(name + version) % 4], "http://s/picture"),)
    text = f"word{name}-{version}"
    return Post("s", f"http://s/{name}", title=text, media=media, published=date(2020 + name, 1, 1))


def machine(tiny, fuse):
    class Operations(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.workspace, self.settings = Workspace(mkdtemp()), tiny
            self.posts, self.forgotten, self.seeds = {}, set(), count(1)

        def teardown(self):
            shutil.rmtree(self.workspace.location)

        def attempt(self, action, cut):
            """Whether it got to its end."""
            fuse.left = cut
            try:
                action()
                return True
            except Cut:
                return False
            finally:
                fuse.left = None

        @initialize()
        def start(self):
            self.take_in([(0, 0), (1, 0), (2, 0)])
            self.run(None)
            self.retrain(None)

        @rule(
            changes=st.lists(
                st.tuples(NAMES, st.none() | st.integers(0, 2)), min_size=1, max_size=3
            )
        )
        def take_in(self, changes):
            with self.workspace.writing() as writer:
                known = current_versions(self.workspace.batches, writer.snapshot.batches)
                batches = BatchWriter(self.workspace.batches, known, partial(add_batch, writer))
                for name, version in changes:
                    if version is None:
                        batches.remove(make_post(name, 0).id)
                        self.posts.pop(name, None)
                    elif post := read_marks(self.workspace).censor(make_post(name, version)):
                        batches.add(post, PICTURES)
                        self.posts[name] = post
                batches.flush()

        @rule(cut=CUTS)
        def run(self, cut):
            if self.attempt(lambda: run_steps(self.workspace, self.settings), cut):
                assert self.found() == {post.title for post in self.posts.values()}
                assert files_holding(self.workspace, *(f"word{n}-" for n in self.forgotten)) == []

        @rule(cut=CUTS)
        def retrain(self, cut):
            self.settings = changed(self.settings, "train", seed=next(self.seeds))
            self.run(cut)

        @rule(year=st.integers(2020, 2025), cut=CUTS)
        def backfill(self, year, cut):
            since = date(year, 1, 1)
            if self.attempt(lambda: backfill(self.workspace, self.settings, since=since), cut):
                assert self.found() >= {
                    p.title for p in self.posts.values() if p.published >= since
                }

        @rule(name=NAMES)
        def forget(self, name):
            order_takedown(self.workspace, Marks.naming(urls=[f"http://s/{name}"]))
            self.forgotten.add(name)
            self.posts.pop(name, None)

        @rule(cut=CUTS)
        def gc(self, cut):
            self.attempt(lambda: self.as_writer(collect_garbage), cut)

        @precondition(lambda self: self.workspace.snapshot().rollback)
        @rule(cut=CUTS)
        def rollback(self, cut):
            if self.attempt(
                lambda: self.as_writer(partial(roll_back, backbone=tiny.backbone)), cut
            ):
                assert {hit.post for hit in searchable(self.workspace, self.settings)} <= {
                    post.id for post in self.posts.values()
                }

        @invariant()
        def the_posts_are_those_last_written_and_nothing_needed_is_missing(self):
            assert set(visible_posts(self.workspace, self.workspace.snapshot())) == set(
                self.posts.values()
            )
            assert verify(self.workspace).damaged == []

        @invariant()
        def a_search_works_and_shows_nothing_forgotten(self):
            assert not {int(title[4]) for title in self.found()} & self.forgotten

        def found(self):
            return {hit.title for hit in searchable(self.workspace, self.settings)}

        def as_writer(self, action):
            with self.workspace.writing() as writer:
                action(writer)

    return Operations


def test_the_workspace_holds_under_any_sequence_of_cut_off_operations(settings, monkeypatch):
    fuse = SimpleNamespace(left=None)

    def fused(operation):
        def counted(store, path, *arguments):
            if fuse.left is not None and not path.startswith(("leases", "readers")):
                fuse.left -= 1
                if fuse.left < 0:
                    raise Cut
            return operation(store, path, *arguments)

        return counted

    def run_here(_runner, _label, tasks, on_gpu=False):
        for task in tasks:
            task.run(threads=1)

    for name in ("put", "delete", "delete_folder"):
        monkeypatch.setattr(Folder, name, fused(getattr(Folder, name)))
    monkeypatch.setattr(Runner, "run", run_here)  # a cluster for each step would take minutes
    monkeypatch.setattr("corpus.rewriting.SMALL_BATCHES", 3)
    monkeypatch.setattr("retrieval.layout.SMALL_SEGMENTS", 2)
    limits = hypothesis.settings(max_examples=15, stateful_step_count=20)
    run_state_machine_as_test(machine(settings, fuse), settings=limits)
