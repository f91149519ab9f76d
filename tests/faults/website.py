"""A site that sends ETags, answers 304, and remembers which posts and images it sent in full."""

import threading
import time
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.parts import article, picture

IMAGES_PER_POST = 4
LATENCY = 0.01  # so that some timed kills fall among the requests
PORTS = range(21000, 22000)


class Website(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, name):
        """Post ids, and so splits, follow from the port: a name gets the same one if it is free."""
        self.pages = {}
        self.sent = []
        for offset in range(len(PORTS)):
            port = PORTS[(zlib.crc32(name.encode()) + offset) % len(PORTS)]
            with suppress(OSError):
                super().__init__(("127.0.0.1", port), Handler)
                break
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients die here all the time."""

    def publish(self, numbers, remark="顺利举行"):
        for n in numbers:
            seeds = range(1000 + 10 * n, 1000 + 10 * n + IMAGES_PER_POST)
            images = {f"/image/{seed}.jpg": picture(seed) for seed in seeds}
            page = article(f"第{n}次学术报告会", f"报告会 topic{n} {remark}。", *images)
            self.pages |= images | {f"/post/{n}": page.encode()}
        posts = [path for path in reversed(self.pages) if path.startswith("/post/")]
        self.pages["/"] = "".join(f'<li><a href="{p}">请看 {p}</a></li>' for p in posts).encode()

    def take_sent(self):
        sent, self.sent = self.sent, []
        return sent


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.server.sent  # an answer that outlives its command still belongs to it
        time.sleep(LATENCY)
        body = self.server.pages.get(self.path)
        if body is None:
            self.send_error(404)
            return
        tag = f'"{zlib.crc32(body):x}"'
        is_known = self.headers["If-None-Match"] == tag
        self.send_response(304 if is_known else 200)
        self.send_header("ETag", tag)
        if is_known:
            self.end_headers()
            return
        is_image = self.path.startswith("/image/")
        self.send_header("Content-Type", "image/jpeg" if is_image else "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
        if self.path != "/":
            sent.append(self.path)

    def log_message(self, *_):
        pass
