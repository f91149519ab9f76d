"""The jobs that turn files into batches, batches into shards, and shards into vectors.

May import `modeling` and `corpus`. A step lists the units that it wants, subtracts those that are
committed, and hands the rest to Beam as tasks.
"""

import corpus  # noqa: F401  (switches telemetry off before any library loads)
