"""A proxy before an S3 server, which logs requests and misbehaves to order."""

import threading
import time
from contextlib import closing
from email.utils import formatdate
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


def error(status, code):
    return status, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()


class StoreProxy:
    """`fault(method, path)` gives None, (status, body), or one of these words.

    "reset": the request is dropped. "lost": it is carried out, and its answer is dropped.
    "cut": half of the answer's body is sent. "unconditional": If-None-Match is left out.
    """

    def __init__(self, upstream):
        self.requests = []
        self.fault = lambda method, path: None
        self.seconds_ahead = 0
        self.last_headers = {}
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def relay(self):
                sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
                proxy.requests.append((self.command, unquote(self.path)))
                proxy.last_headers = self.headers
                fault = proxy.fault(self.command, unquote(self.path))
                self.close_connection = fault in ("reset", "lost", "cut")
                if isinstance(fault, tuple):
                    self.answer(fault[0], {"Content-Length": len(fault[1])}, fault[1])
                elif fault != "reset":
                    del self.headers["Expect"]
                    if fault == "unconditional":
                        del self.headers["If-None-Match"]
                    with closing(HTTPConnection(urlsplit(upstream).netloc)) as store:
                        store.request(self.command, self.path, sent, dict(self.headers))
                        answer = store.getresponse()
                        body = answer.read()
                    headers = {"Content-Length": len(body), **dict(answer.headers)}
                    if fault != "lost":
                        cut = len(body) // 2 if fault == "cut" else None
                        self.answer(answer.status, headers, body[:cut])

            do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay

            def answer(self, status, headers, body):
                self.send_response_only(status)
                date = formatdate(time.time() + proxy.seconds_ahead, usegmt=True)
                for name, value in (headers | {"Date": date}).items():
                    if name not in ("Connection", "Transfer-Encoding"):
                        self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else body)

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def fail(self, *faults, method=None, having=""):
        """The next such requests, one fault each."""
        left = list(faults)
        self.fault = lambda asked, path: (
            left.pop(0) if left and method in (None, asked) and having in path else None
        )
        return left

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
