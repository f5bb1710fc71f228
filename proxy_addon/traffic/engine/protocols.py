"""mitmproxy's HTTP/1 and HTTP/2 layers, with back-pressure and without their faults."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

import h2.events
import h11
from hyperframe.frame import Frame, GoAwayFrame
from mitmproxy.connection import Connection
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http import _http1, _http2
from mitmproxy.proxy.layers.http._http_h2 import BufferedH2Connection

NOT_PROCESSED = "the site closed the connection before it took the request"
MAX_HEAD_BYTES = 512 * 1024
_STREAM_WINDOW = 4 * 1024 * 1024  # what a paused HTTP/2 stream may still send us

retiring: WeakSet[Connection] = WeakSet()  # HTTP/2 servers that take no new requests


@dataclass
class Pace(http.HttpEvent):
    """Stop or resume one HTTP/2 stream, while its siblings go on."""

    paused: bool


@dataclass
class CountUnsent(http.HttpEvent):
    """Asks how many frames of one HTTP/2 stream wait for the peer's window."""

    frames: int = 0


@dataclass
class _Retiring(h2.events.Event):
    last_stream_id: int


class _PacedConnection(BufferedH2Connection):
    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.local_settings.initial_window_size = _STREAM_WINDOW
        self.local_settings.acknowledge()
        self.owed: dict[int, int] = {}  # bytes received on paused streams, not yet acknowledged

    def acknowledge_received_data(self, acknowledged_size: int, stream_id: int) -> None:
        if stream_id in self.owed:
            self.owed[stream_id] += acknowledged_size
        else:
            super().acknowledge_received_data(acknowledged_size, stream_id)

    def _receive_goaway_frame(self, frame: GoAwayFrame) -> tuple[list[Frame], list[h2.events.Event]]:
        # Servers retire a connection after so many requests, and finish those under way.
        # h2 would treat that as the end of them all.
        if frame.error_code == 0 and self.config.client_side:
            return [], [_Retiring(frame.last_stream_id)]
        return super()._receive_goaway_frame(frame)


def _control(
    layer: _http2.Http2Connection, event: Pace | CountUnsent, stream_id: int
) -> Iterator[commands.Command]:
    connection = layer.h2_conn
    assert isinstance(connection, _PacedConnection)
    if isinstance(event, CountUnsent):
        event.frames = len(connection.stream_buffers.get(stream_id, ()))
    elif event.paused:
        connection.owed.setdefault(stream_id, 0)
    elif owed := connection.owed.pop(stream_id, 0):
        connection.acknowledge_received_data(owed, stream_id)
        if updates := connection.data_to_send():
            yield commands.SendData(layer.conn, updates)


class _Http2Server(_http2.Http2Server):
    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, Pace | CountUnsent):
            yield from _control(self, event, event.stream_id)
        else:
            yield from super()._handle_event(event)


class _Http2Client(_http2.Http2Client):
    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, Pace | CountUnsent):
            if stream_id := self.our_stream_id.get(event.stream_id):
                yield from _control(self, event, stream_id)
            elif isinstance(event, CountUnsent):
                event.frames = len(self.stream_queue.get(event.stream_id, ()))
        elif isinstance(event, http.RequestProtocolError) and event.stream_id in self.stream_queue:
            del self.stream_queue[event.stream_id]
        else:
            yield from super()._handle_event(event)

    def handle_h2_event(self, event: h2.events.Event) -> CommandGenerator[bool]:
        if not isinstance(event, _Retiring):
            return (yield from super().handle_h2_event(event))
        retiring.add(self.conn)
        for stream_id in [ours for ours in self.streams if ours > event.last_stream_id]:
            del self.streams[stream_id]
            yield http.ReceiveHttp(_unanswered(stream_id))
        yield from self._refuse_queued()
        return False

    def close_connection(self, msg: str) -> CommandGenerator[None]:
        yield from self._refuse_queued()
        yield from super().close_connection(msg)

    def _refuse_queued(self) -> CommandGenerator[None]:
        while self.stream_queue:
            theirs, _ = self.stream_queue.popitem()
            self.their_stream_id[-theirs] = theirs  # the caller translates every id that we yield
            yield http.ReceiveHttp(_unanswered(-theirs))


def _unanswered(stream_id: int) -> http.ResponseProtocolError:
    return http.ResponseProtocolError(stream_id, NOT_PROCESSED, http.ErrorCode.CANCEL)


class _Http1Server(_http1.Http1Server):
    def read_headers(self, event: events.ConnectionEvent) -> CommandGenerator[None]:
        yield from super().read_headers(event)
        if self.request is None and len(self.buf) > MAX_HEAD_BYTES:
            yield commands.SendData(self.conn, _http1.make_error_response(431, "Headers too large"))
            yield commands.CloseConnection(self.conn)


class _Http1Client(_http1.Http1Client):
    def read_headers(self, event: events.ConnectionEvent) -> CommandGenerator[None]:
        # mitmproxy would take 100 Continue or 103 Early Hints for the answer.
        while bytes(self.buf._data[8:12]) in (b" 100", b" 102", b" 103") and self.buf.maybe_extract_lines():
            pass
        yield from super().read_headers(event)
        if self.response is None and len(self.buf) > MAX_HEAD_BYTES:
            yield commands.CloseConnection(self.conn)


class _ChunkedReader(_http1.ChunkedReader):
    def __call__(self, buffer: Any) -> Any:
        event = super().__call__(buffer)
        # mitmproxy raises on trailers. Browsers ignore them.
        return h11.EndOfMessage() if isinstance(event, h11.EndOfMessage) else event


def install() -> None:
    """mitmproxy looks these classes up by name for each new connection."""
    vars(_http2).update(BufferedH2Connection=_PacedConnection)
    vars(_http1).update(ChunkedReader=_ChunkedReader)
    vars(http).update(
        Http1Client=_Http1Client, Http1Server=_Http1Server, Http2Client=_Http2Client, Http2Server=_Http2Server
    )
