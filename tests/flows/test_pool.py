"""When a training in the pool ends. The side that waits for it is in test_schedule."""

import os
import threading

import pytest

from corpus.claims import Holding, claim_path
from corpus.lease import LEASES
from corpus.settings import Settings, TrainSettings
from flows import pool
from modeling.weights import Backbone


def order_of(writer, **train):
    backbone = Backbone(name="none", revision=None, identity="0")
    settings = Settings(train=TrainSettings(**train))
    return pool.Order(snapshot=0, writer=writer, settings=settings, backbone=backbone, aides={})


class Looks(threading.Event):
    """Stands for a training that finishes after so many looks, without the waits."""

    def __init__(self, count):
        super().__init__()
        self.left = count

    def wait(self, _):
        self.left -= 1
        return self.left < 0


@pytest.fixture
def fitting(workspace):
    """The writer's name, and whether a training of so many seconds is ended early."""
    with Holding(workspace.store, LEASES) as lease, pool.placed(order_of(lease.owner), workspace.store) as order:  # fmt: skip
        yield (
            lease.owner,
            lambda seconds: pool.is_given_up(
                workspace.store, order, lease.owner, Looks(seconds / pool.WATCH_SECONDS)
            ),
        )


def test_a_silent_writer_is_waited_for_only_as_long_as_it_waits_for_a_store(workspace, fitting):
    writer, is_ended_within = fitting
    assert not is_ended_within(2 * pool.PATIENCE)
    for file in workspace.store.walk(LEASES):
        os.utime(workspace.store.url(file.path), (0, 0))
    assert not is_ended_within(pool.PATIENCE)
    assert is_ended_within(pool.PATIENCE + pool.WATCH_SECONDS)
    workspace.store.delete(claim_path(LEASES, writer))  # as the next writer does
    assert is_ended_within(pool.WATCH_SECONDS)


def test_a_retried_step_ends_the_training_of_its_last_try(workspace, fitting):
    writer, is_ended_within = fitting
    with pool.placed(order_of(writer), workspace.store):
        assert is_ended_within(pool.WATCH_SECONDS)


def test_a_run_that_starts_after_its_order_was_withdrawn_does_nothing(workspace):
    with workspace.writing() as writer:
        with pool.placed(order_of(writer.owner), workspace.store) as order:
            pass
        assert pool._fit(workspace, order).is_cancelled()
