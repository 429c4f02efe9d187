"""A loopback proxy that loses replies and connections."""

import asyncio
import contextlib
import random
import threading
from collections import Counter

_FRAME_HEADER_BYTES = 9
_DATA_FRAME = 0


class FlakyProxy:
    """Stands before a test's own server, and cuts connections at random or when told to.

    Each piece of a reply is lost with its connection at the chance `rate`, after the server has
    done the work. Each piece of a request has the same chance of being the connection's last.
    """

    def __init__(self, server, rate=0.0, seed=0):
        #: How many connections ended on a "reply", and how many on a "request".
        self.cuts = Counter()
        self.move_to(server)
        self._rate, self._random = rate, random.Random(seed)
        self._planned = {}
        self._ready = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()))

    def __enter__(self):
        self._thread.start()
        self._ready.wait()
        return self

    def __exit__(self, *exception):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def move_to(self, server):
        """Has new connections go to `server`."""
        self._host, _, self._port = server.address.rpartition(":")

    def lose_reply(self, after_bytes=0):
        self._planned["reply"] = after_bytes

    def cut_request(self, after_bytes):
        self._planned["request"] = after_bytes

    async def _serve(self):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        with contextlib.closing(
            await asyncio.start_server(self._relay, "127.0.0.1", 0)
        ) as listener:
            self.address = f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"
            self._ready.set()
            await self._stop.wait()

    async def _relay(self, from_client, to_client):
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(to_client):
            from_server, to_server = await asyncio.open_connection(self._host, self._port)
            with contextlib.closing(to_server):
                directions = [
                    asyncio.create_task(self._pass_requests(from_client, to_server)),
                    asyncio.create_task(self._pass_replies(from_server, to_client)),
                ]
                await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
                for direction in directions:
                    direction.cancel()

    async def _pass_requests(self, reader, writer):
        with contextlib.suppress(OSError):
            while piece := await reader.read(2**16):
                writer.write(piece)
                await writer.drain()
                if self._cuts_at("request", len(piece)):
                    return

    async def _pass_replies(self, reader, writer):
        """Goes by HTTP/2's frames, to tell a reply from the protocol's own traffic."""
        with contextlib.suppress(OSError, asyncio.IncompleteReadError):
            while True:
                header = await reader.readexactly(_FRAME_HEADER_BYTES)
                body = await reader.readexactly(int.from_bytes(header[:3]))
                if header[3] == _DATA_FRAME and self._cuts_at("reply", len(body)):
                    return
                writer.write(header + body)
                await writer.drain()

    def _cuts_at(self, kind, size_bytes):
        cut = self._random.random() < self._rate
        if kind in self._planned:
            self._planned[kind] -= size_bytes
            if cut := self._planned[kind] < 0:
                del self._planned[kind]
        self.cuts[kind] += cut
        return cut
