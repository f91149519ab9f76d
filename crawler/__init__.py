"""Get posts from sites: a Scrapy crawl in a subprocess, and the extraction of posts from pages.

May import `corpus`. `step.crawl` is the way in.
"""

import corpus  # noqa: F401  (switches telemetry off before any library loads)
