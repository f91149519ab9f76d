"""`schedule`: serve a deployment for each flow, the whole run's on a cron."""

from pathlib import PurePosixPath
from typing import Any, cast

from prefect import Flow, serve
from prefect.deployments.runner import RunnerDeployment
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType
from tzlocal import get_localzone_name

from corpus.errors import InputError
from corpus.settings import ScheduleSettings
from flows import main
from flows.server import require_server
from flows.serving import announce_scheduler
from flows.setup import Setup

FLOWS: list[Flow[..., Any]] = [
    main.run,
    main.backfill,
    main.crawl,
    main.import_,
    main.prepare,
    main.train,
    main.embed,
    main.index,
]


class Schedule:
    def __init__(self, setup: Setup, settings: ScheduleSettings, name: str | None) -> None:
        self.cron = settings.cron
        self.timezone = settings.timezone or get_localzone_name() or "UTC"
        try:
            cron = Cron(self.cron, timezone=self.timezone)
        except ValueError:
            raise InputError(
                f'schedule.cron "{self.cron}" is not a cron line such as "0 2 * * *"'
            ) from None
        name = name or PurePosixPath(setup.workspace).name
        if banned := set(name) & set("/%&><"):
            raise InputError(f'Prefect takes no "{banned.pop()}" in a name; choose one with --name')
        require_server("a schedule")
        parameters = {"setup": setup.model_dump(mode="json") | {"is_scheduled": True}}
        self._deployments = [
            cast(
                RunnerDeployment,
                flow.to_deployment(
                    name,
                    schedule=cron if flow is main.run else None,
                    parameters=parameters,
                    tags=["tuwen"],
                    entrypoint_type=EntrypointType.MODULE_PATH,
                ),
            )
            for flow in FLOWS
        ]
        self.names = [f"{flow.name}/{name}" for flow in FLOWS]

    def serve(self) -> None:
        """Until interrupted. One run at a time, as a workspace has one writer."""
        announce_scheduler()
        serve(*self._deployments, limit=1, print_starting_message=False)
