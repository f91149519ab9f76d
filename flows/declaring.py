"""Declare a flow whose parameters Prefect can store, whatever was typed."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Flow

from corpus.records import storable

MAX_LISTED = 100

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class _Flow(Flow[Parameters, Result]):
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
