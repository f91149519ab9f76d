"""Quality and speed, each beside its baseline in the same run. See docs/benchmarks.md."""

import corpus  # noqa: F401  (switches telemetry off before any library loads)
