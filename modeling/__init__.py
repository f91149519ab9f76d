"""Everything that runs or fits a model: OCR, encoders, term weights, the score, training, metrics.

May import `corpus`. The modules that need torch are imported only when it is to run, so a query on
the tuned CPU path never loads it.
"""

import corpus  # noqa: F401  (switches telemetry off before any library loads)
