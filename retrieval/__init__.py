"""Build the index, and answer searches: faiss and the lexical index propose, the model ranks.

May import `modeling` and `corpus`.
"""

import corpus  # noqa: F401  (switches telemetry off before any library loads)
