"""An HTTP proxy on loopback that watches a real server, or makes it misbehave."""

import http.client
import json
import threading
import time
from contextlib import contextmanager, nullcontext, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@contextmanager
def proxy(endpoint, rule, tls=None):
    """`rule(method, path)` gives None, ("refuse", status), or ("lose reply", status).

    With no status, those hang up. ("delay", seconds) holds the request back, and
    ("delay reply", seconds) its reply.

    It may also give ("answer", f) or ("create", f), to reply 200 or 201 with the JSON `f(body)`.
    """
    one_write = threading.Lock()  # moto tests a write's condition and makes it in two steps

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if len(body) < int(self.headers.get("Content-Length", 0)):
                return
            fault, status = rule(self.command, self.path) or (None, None)
            headers, content = [("Content-Length", "0")], b""
            if fault in ("answer", "create"):
                content = json.dumps(status(body)).encode()
                status = 200 if fault == "answer" else 201
                headers = [("Content-Length", str(len(content)))]
                headers.append(("Content-Type", "application/json"))
            elif fault != "refuse":
                server = http.client.HTTPConnection(endpoint.removeprefix("http://"))
                time.sleep(status if fault == "delay" else 0)
                with one_write if self.command == "PUT" else nullcontext():
                    server.request(self.command, self.path, body, dict(self.headers))
                    reply = server.getresponse()
                time.sleep(status if fault == "delay reply" else 0)
                if fault != "lose reply":
                    status, headers, content = reply.status, reply.getheaders(), reply.read()
                server.close()
            if status is None:
                return
            self.send_response_only(status)
            for name, value in [*headers, ("Connection", "close")]:
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        def handle(self):
            with suppress(ConnectionError):  # the client has given up, or has been killed
                super().handle()

        do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield {"endpoint": f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"}
        finally:
            server.shutdown()


@contextmanager
def listings(zone):
    """Options that send a zone's S3 requests through a proxy, and the queries that list `in/`."""
    queries = []

    def rule(method, path):
        query = dict(parse_qsl(urlsplit(path).query))
        if "list-type" in query and query.get("prefix", "").startswith("in"):
            queries.append(query)

    with proxy(zone.endpoint, rule) as options:
        yield options, queries
