"""Fit a model in a Prefect work pool of its own, on the machine that has the GPU.

The writer keeps its lease, waits, and alone decides whether the model goes live. Each side ends
when the other's claim in the workspace lapses; a later run goes on from the last checkpoint.
"""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import UUID

from prefect import flow, get_client
from prefect.client.schemas.objects import State, WorkerStatus
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Cancelled, Completed, Failed

from corpus import progress
from corpus.claims import SECONDS, Holding, living_claims
from corpus.crashes import noted_crashes
from corpus.errors import CrashError, InputError, TuwenError, WorkspaceError
from corpus.lease import holds_lease
from corpus.records import Document
from corpus.settings import BeamSettings, Settings
from corpus.store import Store
from corpus.units import Tally
from corpus.workspace import Workspace, Writer
from flows.fitting import fitting_on
from flows.serving import RunLog
from modeling.fitting import Fitting
from modeling.parcels import receive, send
from modeling.source import require_source, source_identity
from modeling.weights import Backbone
from pipelines.runner import Runner

FLOW, FITTERS = "tuwen-fit", "fitters"
POLL_SECONDS = 1
WRONG_INPUT = "Refused"


class Order(Document):
    workspace: str
    snapshot: int
    writer: str
    """The holder of the lease."""
    settings: Settings
    """Only those that fitting needs, since Prefect stores them."""
    backbone: Backbone
    aides: dict[str, Backbone]
    source: str

    @property
    def weights(self) -> list[Backbone]:
        return list(filter(None, (self.backbone, self.backbone.audio, *self.aides.values())))


@flow(name=FLOW, persist_result=False)
def fit(order: Order) -> State[None]:
    """Make one model. A flow that has `train.work_pool` starts this, and waits for it."""
    try:
        require_source(order.source)
        with progress.watched_by(RunLog()):
            return _fit(order, Workspace(order.workspace))
    except TuwenError as error:
        name = WRONG_INPUT if isinstance(error, InputError) else "Failed"
        return Failed(name=name, message=str(error))


def _fit(order: Order, workspace: Workspace) -> State[None]:
    store, _ = workspace.store, workspace.snapshot()  # which fails where there is no workspace
    if not holds_lease(store, order.writer):
        return Cancelled(message="the run that asked for this model has ended")
    with (
        Holding(store, f"{FITTERS}/{flow_run.id}"),
        _ending_with(store, order.writer),
        workspace.noting_damage(),
        Runner(order.settings.beam) as runner,
    ):
        for weights in order.weights:
            receive(store, weights)
        snapshot = workspace.snapshot(order.snapshot)
        fitting_on(runner, workspace, snapshot, order.settings, order.backbone, order.aides).make()
    return Completed()


@contextmanager
def _ending_with(store: Store, writer: str) -> Iterator[None]:
    def watch() -> None:
        while not finished.wait(SECONDS / 6):
            with suppress(WorkspaceError):
                if not holds_lease(store, writer):
                    os.kill(os.getpid(), signal.SIGKILL)  # every step survives that

    finished = threading.Event()
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def deployment_in(pool: str) -> UUID:
    """`tuwen-fit/POOL`, which is made if the user has not deployed one."""
    with get_client(sync_client=True) as client:
        with suppress(ObjectNotFound):
            return client.read_deployment_by_name(f"{FLOW}/{pool}").id
        try:
            client.read_work_pool(pool)
        except ObjectNotFound:
            raise InputError(
                f'train.work_pool: the Prefect server has no pool "{pool}"; set PREFECT_API_URL, '
                f"and start `prefect worker start --type process --pool {pool}` on the GPU machine"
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
        workspace=store.location,
        snapshot=writer.snapshot.number,
        writer=writer.owner,
        settings=Settings(backbone=settings.backbone, train=settings.train, beam=beam),
        backbone=fitting.backbone,
        aides=dict(fitting.aides),
        source=source_identity(),
    )
    for weights in order.weights:
        send(store, weights)
    with progress.bar(f"train in the work pool {pool}"):
        state = _run(deployment, order, store)
    if fitting.name in writer.workspace.models:
        return tally
    if crashes := noted_crashes(store):
        raise CrashError(*crashes)
    error = InputError if state.name == WRONG_INPUT else TuwenError
    raise error(f"the training in work pool {pool} made no model ({state.name}): {state.message}")


def _run(deployment: UUID, order: Order, store: Store) -> State[None]:
    """Prefect takes a killed worker's run to be running for ever, so its claim is watched."""
    settings = order.settings.train
    with get_client(sync_client=True) as client:
        parameters = {"order": order.model_dump(mode="json")}
        run = client.create_flow_run_from_deployment(deployment, parameters=parameters).id
        last_seen, is_told = time.monotonic(), False
        while not (state := client.read_flow_run(run).state) or not state.is_final():
            if state and state.is_running():
                is_alive = bool(living_claims(store, f"{FITTERS}/{run}"))
                patience, fault = SECONDS, "its process died; run the command again to resume"
            else:
                workers = client.read_workers_for_work_pool(str(settings.work_pool))
                is_alive = any(worker.status == WorkerStatus.ONLINE for worker in workers)
                patience, fault = settings.pool_wait, "no worker came within train.pool_wait"
                if not (is_alive or is_told):
                    is_told = True
                    progress.note(f"waiting for a worker in the pool {settings.work_pool}")
            if is_alive:
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > patience:
                client.set_flow_run_state(run, Failed(message=fault), force=True)
            time.sleep(POLL_SECONDS)
    store.delete_folder(FITTERS)
    return state
