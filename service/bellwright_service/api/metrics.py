"""Prometheus metrics."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from bellwright_service.api.request_body import Spool
from bellwright_service.pool.pool import Pool

# From the smallest solve to the default `max_seconds`.
_BUCKET_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    """One application's metrics, in a registry of their own."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        histogram = Histogram(
            "bellwright_request_seconds",
            "Request duration, from the request's headers to the response's last byte.",
            ("route", "status"),
            registry=self._registry,
            buckets=_BUCKET_SECONDS,
        )
        # `labels` validates its arguments and takes a lock on every call.
        self._get_series = cache(histogram.labels)

    def record_request(self, route: str, status: int, seconds: float) -> None:
        self._get_series(route, status).observe(seconds)

    def render(self, pool: Pool, spool: Spool) -> bytes:
        """Return all metrics in Prometheus's text format, with the current load of `pool` and `spool`."""
        return generate_latest(_LoadCollector(pool, spool)) + generate_latest(self._registry)


@dataclass
class _LoadCollector(Collector):
    pool: Pool
    spool: Spool

    def collect(self) -> Iterator[Metric]:
        pool = self.pool
        running = GaugeMetricFamily("bellwright_tasks_running", "Tasks that workers are running.", labels=["lane"])
        waiting = GaugeMetricFamily("bellwright_tasks_waiting", "Tasks that wait for a worker.", labels=["lane"])
        for name, queue in (("quick", pool.quick), ("long", pool.long)):
            running.add_metric([name], len(queue.running))
            waiting.add_metric([name], len(queue.waiting))
        yield from (running, waiting)
        yield GaugeMetricFamily("bellwright_workers", "Long tasks that may run at once.", pool.max_concurrency)
        yield GaugeMetricFamily(
            "bellwright_memory_reserved_bytes", "Memory reserved by long tasks.", pool.long.reserved_bytes
        )
        yield GaugeMetricFamily("bellwright_memory_budget_bytes", "The limit max_memory_bytes.", pool.memory_budget)
        yield GaugeMetricFamily("bellwright_spool_bytes", "Bytes that request bodies hold.", self.spool.used_bytes)
        yield CounterMetricFamily(
            "bellwright_worker_deaths", "Workers that exited unexpectedly.", pool.worker_exit_count
        )
