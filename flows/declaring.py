"""Declare a flow that needs no server, and whose parameters one can store whatever was typed."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Flow
from prefect.utilities.callables import get_call_parameters
from prefect.utilities.engine import capture_sigterm

from corpus.records import storable
from flows.server import is_in_flow_run, server_url

MAX_LISTED = 100
PREFECTS_OPTIONS = {"return_state", "wait_for"}

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class _Flow(Flow[Parameters, Result]):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """With nobody to report to, Prefect would spend seconds on a temporary server."""
        if server_url() or is_in_flow_run() or options.keys() & PREFECTS_OPTIONS:
            return super().__call__(*arguments, **options)
        with capture_sigterm():
            given = get_call_parameters(self.fn, arguments, options)
            function: Callable[..., Result] = self.fn
            return function(**self.validate_parameters(given))

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Only for the record of a direct call. Prefect takes up to 512 kB, and only UTF-8."""
        return {name: _shown(one) for name, one in super().serialize_parameters(parameters).items()}


def tuwen_flow(name: str) -> Callable[[Callable[Parameters, Result]], Flow[Parameters, Result]]:
    return lambda function: _Flow(function, name=name, persist_result=False)


def _shown(value: Any) -> Any:
    match value:
        case str():
            return storable(value)
        case list() if len(value) > MAX_LISTED:
            return [*map(_shown, value[:MAX_LISTED]), f"and {len(value) - MAX_LISTED} more"]
        case list():
            return list(map(_shown, value))
        case dict():
            return {key: _shown(one) for key, one in value.items()}
    return value
