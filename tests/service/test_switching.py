"""The service, while the workspace changes under it."""

import gc
import weakref
from functools import partial
from pathlib import Path

import pytest

from benchmarks.serving import measure
from corpus.batches import PACK
from corpus.garbage import collect_garbage
from corpus.marks import Marks
from corpus.shards import IMAGES
from corpus.takedowns import order_takedown
from tests.parts import run_steps, wait_until
from tests.service.parts import FILES, KEYS, add_posts, post_with, serving
from tuwen.forget import forget
from tuwen.held import release


@pytest.fixture
def server(workspace, settings):
    with serving(workspace, settings) as running:
        yield running


def statuses(server, name):
    forms = ("", "/thumbnail", "/preview", "/original")
    return {server.http.get(f"/api/media/{KEYS[name]}{form}").status_code for form in forms}


def found(server):
    return {hit["sha256"] for hit in server.http.get("/api/search?q=图片&k=100").json()["hits"]}


def publish(workspace, settings, added, removed=()):
    add_posts(workspace, map(post_with, added), [post_with(name).id for name in removed])
    run_steps(workspace, settings)


def test_a_new_index_is_taken_up_and_the_old_one_freed(server, workspace, settings):
    old = weakref.ref(server.live.edition.searcher)
    assert (statuses(server, 31), statuses(server, 2)) == ({404}, {200})
    publish(workspace, settings, [31], removed=[2])
    gc.disable()  # an index must not wait for the collector
    try:
        with server.live.following(0.01):
            wait_until(lambda: KEYS[31] in found(server))
        wait_until(lambda: old() is None, seconds=10)
    finally:
        gc.enable()
    assert (statuses(server, 31), statuses(server, 2)) == ({200}, {404})
    assert server.log == [f"index {workspace.snapshot().live.index[:12]} is live"]


def test_a_takedown_counts_before_any_writer_has_erased_it(server, workspace):
    order_takedown(workspace, Marks.naming(urls=["http://s/1"], images=[KEYS[2]]))
    server.live.refresh()
    assert statuses(server, 1) == statuses(server, 2) == {404}
    assert not {KEYS[1], KEYS[2]} & found(server)
    assert server.http.get(f"/api/posts/{post_with(1).id}").status_code == 404


def test_files_that_are_deleted_between_two_looks_fail_no_request(server, workspace, settings):
    assert forget(workspace, settings, Marks.naming(images=[KEYS[1]]), None).is_erased
    assert (statuses(server, 2), statuses(server, 1)) == ({200}, {404})
    assert not workspace.noted_damage()


def test_a_release_and_a_hold_are_followed(server, workspace, settings):
    for undo, status in ((False, 200), (True, 404)):
        release(workspace, settings, [KEYS["held"]], undo)
        server.live.refresh()
        assert statuses(server, "held") == {status}


def test_an_index_that_does_not_open_leaves_the_old_one_until_a_takedown(server, workspace):
    def health():
        server.live.refresh()
        return server.http.get("/health").json()["status"]

    with workspace.writing() as writer:
        live = writer.snapshot.live
        writer.publish(live=live.model_copy(update={"index": "0" * 32}))
        assert (health(), health(), statuses(server, 1)) == ("stale", "stale", {200})
        assert len(server.log) == 1
        order_takedown(workspace, Marks.naming(images=[KEYS[1]]))
        assert (health(), statuses(server, 1)) == ("closed", {503})
        assert workspace.location not in server.http.get("/api/search?q=a").text
        writer.publish(live=live)
    assert (health(), statuses(server, 1), statuses(server, 2)) == ("ok", {404}, {200})


def test_damage_is_never_served_and_is_noted_for_repair(workspace, settings):
    snapshot = workspace.snapshot()
    batch, shard = workspace.batches[snapshot.batches[0]], workspace.shards[snapshot.shards[0]]
    pack = Path(batch.url(PACK))
    pack.write_bytes(pack.read_bytes().replace(FILES[1], FILES[1][:-9] + bytes(9)))
    Path(shard.url(IMAGES)).unlink()
    with serving(workspace, settings) as server:
        assert (statuses(server, 1), statuses(server, 2)) == ({503}, {200})
    assert workspace.noted_damage().keys() == {batch.folder, shard.folder}


def test_32_clients_of_the_command_meet_no_failure_across_switches(workspace, settings, built):
    def erase():  # a post that no client finds; the files that they read are replaced
        forget(workspace, settings, Marks.naming(urls=["http://s/words"]), None)
        with workspace.writing() as writer:
            collect_garbage(writer)

    load = measure(
        workspace.location,
        [f"picture{number}" for number in range(20)],
        requests=40,
        switches=[partial(publish, workspace, settings, [31]), erase],
        thumbnails=1,
        options=["--refresh=0.1", *(f"--set={flag}" for flag in built.flags)],
    )
    assert load.failures == []
    assert len(load.seconds) >= 120
    assert load.megabytes[-1] < 1.1 * load.megabytes[0]
