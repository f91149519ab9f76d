"""Fit a model in a Prefect work pool of its own, on the machine that has the GPU.

The writer keeps its lease, puts an order into the workspace, waits, and alone decides whether the
model goes live. Each side ends when the other is gone; a later run goes on from a checkpoint.
Their patience is counted in looks that were answered, so an outage of their own uses up none.
"""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import UUID, uuid4

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun, State, WorkerStatus
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Completed, Failed

from corpus import progress
from corpus.claims import RENEWALS, SECONDS, Holding, living_claims
from corpus.crashes import noted_crashes
from corpus.errors import CrashError, InputError, TuwenError, WorkspaceError
from corpus.lease import LEASES, holds_lease
from corpus.outages import PATIENCE, hurried
from corpus.records import Document
from corpus.settings import BeamSettings, Settings, TrainSettings
from corpus.store import Store
from corpus.units import Tally
from corpus.workspace import Workspace, Writer
from flows.declaring import tuwen_flow
from flows.fitting import fitting_on
from flows.server import require_server
from flows.serving import RunLog
from modeling.fitting import Fitting
from modeling.parcels import receive, send
from modeling.source import require_source, source_identity
from modeling.weights import Backbone
from pipelines.runner import Runner

FLOW, FITTERS = "tuwen-fit", "fitters"
POLL_SECONDS, WATCH_SECONDS = 1.0, SECONDS / RENEWALS
WRONG_INPUT = "Refused"


class Order(Document):
    """No parameter of the flow, since Prefect takes only 512 kB and synonyms may be more."""

    snapshot: int
    writer: str
    """The holder of the lease."""
    settings: Settings
    """Only those that fitting needs."""
    backbone: Backbone
    aides: dict[str, Backbone]

    @property
    def weights(self) -> list[Backbone]:
        return list(filter(None, (self.backbone, self.backbone.audio, *self.aides.values())))


@tuwen_flow(name=FLOW)
def fit(workspace: str, order: str, source: str) -> State[None]:
    """Make one model. A flow that has `train.work_pool` starts this, and waits for it."""
    try:
        require_source(source)
        with progress.watched_by(RunLog()):
            return _fit(Workspace(workspace), order)
    except TuwenError as error:
        name = WRONG_INPUT if isinstance(error, InputError) else "Failed"
        return Failed(name=name, message=str(error))


def _fit(workspace: Workspace, name: str) -> State[None]:
    store, _ = workspace.store, workspace.snapshot()  # which fails where there is no workspace
    order = None
    with suppress(FileNotFoundError):
        order = Order.model_validate_json(store.read(_order_path(name)))
    if not (order and holds_lease(store, order.writer)):
        return Cancelled(message="the run that asked for this model has ended")
    with (
        Holding(store, f"{FITTERS}/{name}"),
        _ending_with(store, name, order.writer),
        workspace.noting_damage(),
        store.spooling(),
        Runner(order.settings.beam) as runner,
    ):
        for weights in order.weights:
            receive(store, weights)
        snapshot = workspace.snapshot(order.snapshot)
        fitting_on(runner, workspace, snapshot, order.settings, order.backbone, order.aides).make()
    return Completed()


@contextmanager
def _ending_with(store: Store, order: str, writer: str) -> Iterator[None]:
    def watch() -> None:
        if is_given_up(store, order, writer, finished):
            os.kill(os.getpid(), signal.SIGKILL)  # every step survives that

    finished = threading.Event()
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def is_given_up(store: Store, order: str, writer: str, finished: threading.Event) -> bool:
    """Waits for that, or for `finished`. A silent writer may only be waiting for the store."""
    silence = 0.0
    while not finished.wait(WATCH_SECONDS):
        with suppress(WorkspaceError):
            is_alive = any(claim.owner == writer for claim in living_claims(store, LEASES))
            silence = 0 if is_alive else silence + WATCH_SECONDS
            stands = store.exists(_order_path(order)) and holds_lease(store, writer)
            if silence > PATIENCE or not stands:
                return not finished.is_set()
    return False


def deployment_in(pool: str) -> UUID:
    """`tuwen-fit/POOL`, which is made if the user has not deployed one."""
    require_server("train.work_pool")
    with get_client(sync_client=True) as client:
        with suppress(ObjectNotFound):
            return client.read_deployment_by_name(f"{FLOW}/{pool}").id
        try:
            client.read_work_pool(pool)
        except ObjectNotFound:
            raise InputError(
                f'train.work_pool: the Prefect server has no pool "{pool}"; '
                f"start `prefect worker start --type process --pool {pool}` on the GPU machine"
            ) from None
        return client.create_deployment(
            client.create_flow(fit), pool, entrypoint=f"{__name__}.fit", work_pool_name=pool
        )


def fit_in_pool(writer: Writer, fitting: Fitting, settings: Settings) -> Tally:
    """What can be encoded beforehand is, so that the GPU does not wait for it."""
    pool, store = settings.train.work_pool, writer.workspace.store
    assert pool
    deployment, tally = deployment_in(pool), fitting.encode(fitting.backbone)
    beam = BeamSettings(scheduler=settings.beam.scheduler, wait=settings.beam.wait)
    order = Order(
        snapshot=writer.snapshot.number,
        writer=writer.owner,
        settings=Settings(backbone=settings.backbone, train=settings.train, beam=beam),
        backbone=fitting.backbone,
        aides=dict(fitting.aides),
    )
    for weights in order.weights:
        send(store, weights)
    with progress.bar(f"train in the work pool {pool}"):
        state = have_carried_out(order, deployment, store)
    if fitting.name in writer.workspace.models:
        return tally
    if crashes := noted_crashes(store):
        raise CrashError(*crashes)
    error = InputError if state.name == WRONG_INPUT else TuwenError
    raise error(f"the training in work pool {pool} made no model ({state.name}): {state.message}")


def have_carried_out(order: Order, deployment: UUID, store: Store) -> State[None]:
    with placed(order, store) as name, get_client(sync_client=True) as client:
        parameters = {"workspace": store.location, "order": name, "source": source_identity()}
        run = client.create_flow_run_from_deployment(deployment, parameters=parameters).id
        try:
            return _await(client, run, store, f"{FITTERS}/{name}", order.settings.train)
        except ObjectNotFound:
            return Cancelled(message="its flow run or its pool was deleted")


@contextmanager
def placed(order: Order, store: Store) -> Iterator[str]:
    """The only one, since a retried step holds the same lease as the try before it."""
    store.delete_folder(FITTERS)
    store.put(_order_path(name := uuid4().hex), order.model_dump_json().encode())
    try:
        yield name
    finally:
        with suppress(WorkspaceError), hurried():
            store.delete_folder(FITTERS)


def _await(
    client: SyncPrefectClient, run: UUID, store: Store, claims: str, settings: TrainSettings
) -> State[None]:
    """Prefect leaves a killed worker's run pending or running for ever, so its claim is watched."""
    silence, last_fault, is_told = 0.0, "", False
    while True:
        time.sleep(POLL_SECONDS)
        try:
            seen = client.read_flow_run(run)
        except httpx.HTTPError:
            if living_claims(store, claims):  # the training needs no Prefect
                continue
            raise
        state = seen.state
        assert state
        if state.is_final():
            return state
        if state.is_scheduled():
            is_alive = _is_served(client, seen)
            patience, fault = settings.pool_wait, "no worker came within train.pool_wait"
            if not (is_alive or is_told):
                is_told = True
                progress.note(
                    f"waiting: {settings.work_pool} has no worker, or it or its queue is paused"
                )
        elif state.is_pending():  # a container's image may be on its way
            is_alive, patience = False, SECONDS + settings.pool_wait
            fault = "a worker took it, and did not start it within train.pool_wait"
        else:
            is_alive = bool(living_claims(store, claims))
            patience, fault = SECONDS, "its process died; run the command again to resume"
        silence = 0 if is_alive or fault != last_fault else silence + POLL_SECONDS
        last_fault = fault
        if silence > patience:
            client.set_flow_run_state(run, Failed(message=fault), force=True)


def _is_served(client: SyncPrefectClient, run: FlowRun) -> bool:
    pool, queue = run.work_pool_name, run.work_queue_id
    if not (pool and queue):
        return False
    workers = client.read_workers_for_work_pool(pool)
    is_online = any(worker.status == WorkerStatus.ONLINE for worker in workers)
    is_paused = client.read_work_pool(pool).is_paused or client.read_work_queue(queue).is_paused
    return is_online and not is_paused


def _order_path(name: str) -> str:
    return f"{FITTERS}/{name}.json"
