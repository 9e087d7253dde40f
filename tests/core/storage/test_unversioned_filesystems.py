"""A rewrite at the same size is detected on fsspec filesystems that give no ETag."""

import http.server
import os
import threading
from functools import partial

import pytest

from tests.support.zones import ids


@pytest.mark.parametrize("sends_last_modified", [True, False])
def test_rewrite_at_the_same_size_on_a_web_server_is_detected(local, sends_last_modified):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_header(self, keyword, value):
            if sends_last_modified or keyword != "Last-Modified":
                super().send_header(keyword, value)

    os.utime(local.land("a.json", ids(1)), (1e9, 1e9))
    handler = partial(Handler, directory=local.root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            source = f"http://127.0.0.1:{server.server_port}/in/"
            stream = local.stream(source=source, on_change="replace")
            assert [stream.run().files, stream.run().batches] == [1, 0]
            local.land("a.json", ids(2))
            stream.run()
        finally:
            server.shutdown()

    assert local.ids() == [2]
