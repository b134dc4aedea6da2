"""An owner's structures and webhooks as Prometheus text."""

from collections.abc import Callable, Iterator

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from unbraid_core.monitoring.status import Standing
from unbraid_service.context import Context
from unbraid_store.connection import shared
from unbraid_store.outbox import Outbox

OF_A_BASELINE: dict[str, tuple[str, Callable[[Standing], float | None]]] = {
    "changed": ("1 while the structure's state is changed.", lambda s: s.state == "changed"),
    "unknown": ("1 while the structure's state is unknown.", lambda s: s.state == "unknown"),
    "acknowledged": ("1 once that has been acknowledged.", lambda s: s.acknowledged is not None),
    "last_record_timestamp_seconds": (
        "When the structure's last record was made.",
        lambda s: s.last_recorded_at.timestamp() if s.last_recorded_at else None,
    ),
}
OF_WEBHOOKS = {
    "waiting": (GaugeMetricFamily, "Events that no receiver has taken yet."),
    "delivered": (CounterMetricFamily, "Events that a receiver took."),
    "failed_attempts": (CounterMetricFamily, "Attempts to send an event that failed."),
    "abandoned": (CounterMetricFamily, "Events that were given up."),
}


def exposition(context: Context, owner: str) -> bytes:
    """This blocks."""
    return generate_latest(_Monitoring(context, owner))


class _Monitoring(Collector):
    def __init__(self, context: Context, owner: str) -> None:
        self._fleet = context.baselines(owner).fleet()
        self._deliveries = Outbox(shared(context.settings.url)).deliveries(owner)

    def collect(self) -> Iterator[Metric]:
        for name, (meaning, read) in OF_A_BASELINE.items():
            gauge = GaugeMetricFamily(f"unbraid_baseline_{name}", meaning, labels=["baseline"])
            for standing in self._fleet:
                if (value := read(standing)) is not None:
                    gauge.add_metric([standing.name], float(value))
            yield gauge
        for name, (family, meaning) in OF_WEBHOOKS.items():
            yield family(f"unbraid_webhooks_{name}", meaning, getattr(self._deliveries, name))
