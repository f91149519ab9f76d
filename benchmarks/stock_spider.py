"""What people write today: `python -m benchmarks.stock_spider URL FILE.jsonl`."""

import sys
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import trafilatura
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.http import Response
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule

SETTINGS = {
    "DOWNLOAD_DELAY": 0,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 16,
    "LOG_LEVEL": "ERROR",
    # These would open ports, or fetch the public suffix list.
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "COOKIES_ENABLED": False,
}


def stock_extraction(html: str, url: str) -> Any:
    return trafilatura.bare_extraction(html, url=url, with_metadata=True, include_images=True)


class StockSpider(CrawlSpider):
    name = "stock"
    rules = (Rule(LinkExtractor(), callback="read", follow=True),)

    def read(self, response: Response) -> Iterator[dict[str, Any]]:
        if found := stock_extraction(response.text, response.url):
            yield {
                "url": response.url,
                "title": found.title,
                "text": found.text,
                "date": found.date,
            }


def main(url: str, output: str) -> None:
    process = AsyncCrawlerProcess(SETTINGS | {"FEEDS": {output: {"format": "jsonlines"}}})
    process.crawl(StockSpider, start_urls=[url], allowed_domains=[urlsplit(url).hostname])
    process.start()


if __name__ == "__main__":
    main(*sys.argv[1:])
