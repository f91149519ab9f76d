import subprocess
import threading
from collections import Counter

import pytest

from crawler.journal import GROUP_SIZE
from crawler.walk import WINDOW
from tests.parts import command, stored_posts, tuwen, wait_until


@pytest.mark.parametrize(("posts", "stall"), [(120, "/post/100"), (1300, "/post/1200")])
def test_a_killed_crawl_fetches_again_only_what_was_in_flight(workspace, site, posts, stall):
    """While the template is being learned, and after the first batch."""
    site.sends_etags = True
    site.add_posts(range(posts))
    released, page = threading.Event(), site.pages[stall]
    site.pages[stall] = lambda: released.wait(120) and page
    arguments = ("crawl", site.url, "-w", workspace.location)
    with subprocess.Popen(command(*arguments), stderr=subprocess.DEVNULL) as crawl:
        wait_until(lambda: stall in site.paths)
        crawl.kill()
    released.set()
    assert len(stored_posts(workspace)) == posts // 1000 * 1000

    tuwen(*arguments)
    assert [len(post.media) for post in stored_posts(workspace)] == [1] * posts
    sent = Counter(path for path, status in site.answers if status == 200)
    assert sent.total() - len(sent) <= 2 * GROUP_SIZE + 2 * WINDOW
    assert not list(workspace.store.walk("journals"))
