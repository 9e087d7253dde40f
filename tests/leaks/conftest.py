import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.leaks.search import HEARD, Search


@pytest.fixture
def search(tmp_path, caplog, capfd):
    return Search(tmp_path, caplog, capfd)


@pytest.fixture
def given(tmp_path):
    """Writes a file of the user's own, where a secret belongs."""

    def given(name, text):
        (path := tmp_path / "given" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return str(path)

    return given


@pytest.fixture(scope="module")
def refuser():
    """A store that refuses all requests, and repeats each in its answer, as S3 and SQS may."""

    class Handler(BaseHTTPRequestHandler):
        def refuse(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            told = "\n".join(f"{name.lower()}:{value}" for name, value in self.headers.items())
            HEARD.append(told)
            text = f"<Error><Code>AccessDenied</Code><Message>{self.path} {told}</Message></Error>"
            self.send_response_only(403)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else text.encode())

        do_GET = do_HEAD = do_POST = do_PUT = refuse

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
