"""Thin Prefect flows that chain the steps. What is done is known from the workspace, not Prefect.

May import `crawler`, `pipelines`, `retrieval`, `modeling` and `corpus`.
"""

import corpus  # noqa: F401  (switches telemetry off before any library loads)
