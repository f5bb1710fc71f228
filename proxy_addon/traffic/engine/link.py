"""One client's connection to the proxy, and the connections to sites that it leads to."""

import asyncio
import logging
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol

from mitmproxy.connection import Connection, ConnectionState, Server
from mitmproxy.options import Options
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import NextLayerHook
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.mode_specs import ProxyMode
from mitmproxy.proxy.server import ConnectionIO, LiveConnectionHandler

from proxy_addon.traffic.engine.exchange import Exchange
from proxy_addon.traffic.engine.layer import ExchangeLayer, choose_layer

logger = logging.getLogger(__name__)

HOOK_SECONDS = 30
HANDSHAKE_SECONDS = 20
_READ_BYTES = 256 * 1024
_REGULAR = ProxyMode.parse("regular")


class Addon(Protocol):
    """Besides these two, an addon may have any of mitmproxy's CONNECT and TLS hooks."""

    async def exchange(self, exchange: Exchange) -> None: ...

    async def dial(self, host: str, port: int) -> socket.socket: ...


class _PausableReader:
    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self.flowing = asyncio.Event()
        self.flowing.set()

    async def read(self, _: int) -> bytes:
        await self.flowing.wait()
        return await self._reader.read(_READ_BYTES)


class _Gatherer:
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self.pieces: list[bytes] = []
        self.write, self.is_closing = self.pieces.append, writer.is_closing


class Link(LiveConnectionHandler):
    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        options: Options,
        tls: object,
        addon: Addon,
    ) -> None:
        super().__init__(reader, writer, options, _REGULAR)
        self.layer = ExchangeLayer(self.layer.context, http.HTTPMode.regular, self)
        self._writer = writer
        self._tls, self._addon = tls, addon
        self._exchanges: set[asyncio.Task[None]] = set()
        self._input = asyncio.Event()

    async def run(self) -> None:
        try:
            await self.handle_client()
        finally:
            for task in self._exchanges:
                task.cancel()
            self._writer.close()

    @contextmanager
    def one_write(self) -> Iterator[None]:
        """Headers, body and end in one system call. Nothing inside may wait."""
        io, gathered = self.transports.get(self.client), _Gatherer(self._writer)
        if io:
            io.writer = gathered  # type: ignore[assignment]
        try:
            yield
        finally:
            if io:
                io.writer = self._writer
            if gathered.pieces and not self._writer.is_closing():
                self._writer.write(b"".join(gathered.pieces))

    def abort(self) -> None:
        self._writer.transport.abort()
        self.pace(self.client, paused=False)

    def begin(self, exchange: Exchange) -> asyncio.Task[None]:
        task = asyncio.create_task(self._serve(exchange))
        self._exchanges.add(task)
        task.add_done_callback(self._exchanges.discard)
        return task

    def pace(self, connection: Connection, *, paused: bool) -> None:
        reader: object = getattr(self.transports.get(connection), "reader", None)
        if isinstance(reader, _PausableReader):
            reader.flowing.clear() if paused else reader.flowing.set()

    async def drain(self, connection: Connection) -> None:
        if (io := self.transports.get(connection)) and io.writer:
            with suppress(OSError):  # the connection's reader notices too, and ends it
                await io.writer.drain()

    async def next_input(self) -> None:
        """Wait until some peer has sent something, which may have opened an HTTP/2 window."""
        self._input.clear()
        await self._input.wait()

    async def _serve(self, exchange: Exchange) -> None:
        try:
            if http.validate_request(exchange.layer.mode, exchange.request, True):
                await exchange.cut(http.ErrorCode.REQUEST_VALIDATION_FAILED)
            else:
                await self._addon.exchange(exchange)
        except Exception:
            logger.exception("a request failed")
        finally:
            await exchange.close()

    async def handle_hook(self, hook: commands.StartHook) -> None:
        """The guard round every hook. mitmproxy's own would log the error and carry on."""
        (subject,) = hook.args()
        try:
            if isinstance(hook, NextLayerHook):
                subject.layer = choose_layer(subject, self)
            for addon in (self._tls, self._addon):
                if (method := getattr(addon, hook.name, None)) and (pending := method(subject)):
                    await asyncio.wait_for(pending, HOOK_SECONDS)
        except Exception:
            logger.exception("%s failed", hook.name)
            self.abort()
            hook.blocking = False  # so the layer that waits for this hook never resumes

    async def handle_connection(self, connection: Connection) -> None:
        io: Any = self.transports[connection]
        io.reader = _PausableReader(io.reader)
        await super().handle_connection(connection)

    async def drain_writers(self) -> None:
        self._input.set()
        # Exchanges wait for their own peer. This covers what they do not write: undecrypted
        # tunnels, and the replies to HTTP/2 pings.
        if not self._exchanges or self._writer.transport.get_write_buffer_size() > 64 * _READ_BYTES:
            await super().drain_writers()  # type: ignore[no-untyped-call]

    async def open_connection(self, command: commands.OpenConnection) -> None:
        """As mitmproxy's, but the addon resolves the name and so sees the address that is used."""
        server = command.connection
        assert server.address
        server.timestamp_start = time.time()
        try:
            reader, writer = await asyncio.open_connection(
                sock=await self._addon.dial(*server.address[:2]), limit=_READ_BYTES
            )
        except (OSError, UnicodeError) as error:
            server.error = str(error) or "timed out"
            del self.transports[server]
            await self.server_event(events.OpenConnectionCompleted(command, server.error))
            return
        server.state = ConnectionState.OPEN
        server.peername = writer.get_extra_info("peername")
        self.transports[server] = ConnectionIO(asyncio.current_task(), reader, writer)
        timer = asyncio.get_running_loop().call_later(HANDSHAKE_SECONDS, _end_if_silent, server, writer)
        try:
            await self.server_event(events.OpenConnectionCompleted(command, None))
            await self.handle_connection(server)
        finally:
            timer.cancel()
            writer.close()
            self._input.set()

    def log(self, message: str, level: int = logging.INFO, exc_info: Any = None) -> None:
        # mitmproxy's other messages name the sites that people visit, and only blocks are logged.
        if exc_info:
            logger.error(message, exc_info=exc_info)
            self.abort()  # its layers are in an unknown state


def _end_if_silent(server: Server, writer: asyncio.StreamWriter) -> None:
    if server.alpn_offers and not server.tls_established:
        writer.transport.abort()
