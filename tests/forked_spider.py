"""Fork each crawl's process from a server that has Scrapy loaded, which is most of a small crawl.

It is still a process of its own. The tests that call the command line start it as users do.
"""

import multiprocessing
import os
from contextlib import contextmanager
from types import SimpleNamespace

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["crawler.spider"])


@contextmanager
def start_child(module):
    assert module == "crawler.spider"
    (its_input, our_output), (our_input, its_output) = FORKS.Pipe(False), FORKS.Pipe(False)
    child = FORKS.Process(target=_crawl, args=(its_input, its_output, dict(os.environ)))
    with its_input, its_output:
        child.start()
    with our_output, our_input:
        try:
            yield SimpleNamespace(stdin=our_output, stdout=our_input, kill=child.kill)
        finally:
            child.join()


def _crawl(stdin, stdout, variables):
    from crawler import spider

    os.environ.clear()
    os.environ.update(variables)
    os.dup2(stdin.fileno(), 0)
    os.dup2(stdout.fileno(), 1)
    spider.main()
