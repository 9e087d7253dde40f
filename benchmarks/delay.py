"""A proxy on loopback that holds back all that a client sends: `delay.py PORT SERVER_PORT MS`."""

import asyncio
import collections
import sys


class Replies(asyncio.Protocol):
    def __init__(self, client):
        self.data_received, self._client = client.write, client

    def connection_lost(self, _):
        self._client.close()


class Requests(asyncio.Protocol):
    def connection_made(self, client):
        self._loop, self._held = asyncio.get_running_loop(), collections.deque()
        server = self._loop.create_connection(lambda: Replies(client), "127.0.0.1", SERVER_PORT)
        self._server = self._loop.create_task(server)

    def data_received(self, data):
        self._held.append(data)
        self._loop.call_later(MILLISECONDS / 1000, self._pass_on)

    def _pass_on(self, *_):
        if not self._server.done():
            self._server.add_done_callback(self._pass_on)
        elif data := self._held.popleft():
            self._server.result()[0].write(data)
        else:
            self._server.result()[0].close()

    def connection_lost(self, _):
        self.data_received(b"")


async def serve():
    server = await asyncio.get_running_loop().create_server(
        Requests, "127.0.0.1", PORT, backlog=2000
    )
    await server.serve_forever()


PORT, SERVER_PORT, MILLISECONDS = map(int, sys.argv[1:])
asyncio.run(serve())
