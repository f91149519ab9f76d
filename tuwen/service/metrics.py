"""What Prometheus is told. No label holds a query, an id or an address."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tuwen.service.context import Service


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service
        self.registry = registry = CollectorRegistry()
        self.requests = Counter(
            "tuwen_requests", "Requests answered", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "tuwen_request_seconds", "Until the answer starts", ["route"], registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        live = self._service.live
        yield CounterMetricFamily("tuwen_switches", "Snapshots and takedowns met", live.switches)
        yield GaugeMetricFamily("tuwen_stale", "1 if the last switch failed", bool(live.fault))
        indexed = GaugeMetricFamily("tuwen_indexed", "Searchable posts and media", labels=["kind"])
        for kind, count in live.edition.searcher.counts.items():
            indexed.add_metric([kind], count)
        yield indexed
        admitted = GaugeMetricFamily("tuwen_in_progress", "Running or waiting", labels=["lane"])
        for lane in self._service.lanes:
            admitted.add_metric([lane.name], lane.admitted)
        yield admitted


class Measuring:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def send_and_count(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                self._metrics.requests.labels(route, message["status"]).inc()
                self._metrics.seconds.labels(route).observe(time.perf_counter() - start)
            await send(message)

        await self._app(scope, receive, send_and_count)
