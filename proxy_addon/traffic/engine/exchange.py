"""The two ends of a proxied request: the client that asked, and the sites that we ask for it."""

import asyncio
from typing import TYPE_CHECKING

from mitmproxy.connection import Connection
from mitmproxy.http import Headers, Request, Response
from mitmproxy.net.http.validate import validate_headers
from mitmproxy.proxy import events
from mitmproxy.proxy.layers import http

from proxy_addon.traffic.engine.channel import Channel
from proxy_addon.traffic.engine.protocols import NOT_PROCESSED, retiring

if TYPE_CHECKING:
    from proxy_addon.traffic.engine.layer import ExchangeLayer

_REPEATABLE = ("GET", "HEAD", "OPTIONS")
_MOST_ATTEMPTS = 20
_ONE_WRITE_BYTES = 512 * 1024


class UpstreamError(Exception):
    """The site could not be reached, or did not answer properly."""


class _GetConnection(http.GetHttpConnection):
    def connection_spec_matches(self, connection: Connection) -> bool:
        # mitmproxy would repeat one failure for as long as the client stays connected.
        usable = not connection.error and connection not in retiring
        return usable and super().connection_spec_matches(connection)


class Upstream(Channel):
    """Writes a request's body to a site, and reads the response's."""

    Data, End, Trailers = http.RequestData, http.RequestEndOfMessage, http.RequestTrailers
    Error = http.RequestProtocolError

    def __init__(self, layer: "ExchangeLayer") -> None:
        super().__init__(layer, next(layer.upstream_ids))
        self._connected = False
        self._response: Response | None = None
        layer.adopt(self)

    @property
    def response(self) -> Response:
        assert self._response
        return self._response

    async def open(self, request: Request, *, has_body: bool) -> None:
        wanted = _GetConnection((request.host, request.port), request.scheme == "https", None)
        wanted.blocking = self  # type: ignore[assignment]  # the reply comes to us; no layer pauses
        await self._submit(wanted)
        while not self._connected:
            if self.error:
                raise UpstreamError(self.error)
            await self._wait()
        if has_body and not self._multiplexed and "content-length" not in request.headers:
            request.headers["transfer-encoding"] = "chunked"
        await self._send(http.RequestHeaders(self.stream_id, request, not has_body))

    async def answered(self) -> bool:
        while not self._response and not self.ended:
            await self._wait()
        return self._response is not None

    async def close(self) -> None:
        await self.release()
        if self._connected and not self.error and not (self.ended and self.finished):
            await self.cut(http.ErrorCode.CANCEL)

    def _opened(self, event: events.Event) -> None:
        if isinstance(event, http.ResponseHeaders):
            self._response = event.response
            self._upgrading = event.response.status_code == 101
        elif isinstance(event, http.GetHttpConnectionCompleted):
            connection, self.error = event.reply
            if connection:
                self.connection, self._connected = connection, True


class Exchange(Channel):
    """Reads a request's body from the client, and writes the response."""

    Data, End, Trailers = http.ResponseData, http.ResponseEndOfMessage, http.ResponseTrailers
    Error = http.ResponseProtocolError

    request: Request
    has_body: bool
    direct: bool  # the client spoke to us as to a web server, not as to a proxy

    def __init__(self, layer: "ExchangeLayer", stream_id: int) -> None:
        super().__init__(layer, stream_id)
        self.connection = layer.context.client
        self.started = False  # the response's headers have left
        self.task: asyncio.Task[None] | None = None
        self._upstream: Upstream | None = None
        self._upload: asyncio.Task[None] | None = None

    @property
    def wants_websocket(self) -> bool:
        return self.request.headers.get("upgrade", "").lower() == "websocket" and not self.has_body

    async def fetch(self, body: bytes | None = None) -> Upstream:
        """Send `request` on, with `body` or else the client's own. Ends any earlier fetch."""
        if failure := self.layer.take_tunnel_error():
            raise UpstreamError(failure)
        # A site may close an idle connection just as we reuse it. Browsers then ask again.
        attempts = 3 if self.request.method in _REPEATABLE and not self.has_body else 1
        for _ in range(_MOST_ATTEMPTS):
            upstream = await self._ask(body)
            if await upstream.answered():
                try:
                    validate_headers(upstream.response)
                except ValueError as error:
                    raise UpstreamError(f"the site sent {error}") from error
                return upstream
            replayable = not self.has_body or body is not None
            attempts -= not (upstream.error == NOT_PROCESSED and replayable)
            if not attempts:
                break
        raise UpstreamError(upstream.error)

    async def invite_body(self) -> None:
        if self.request.headers.get("expect", "").lower() == "100-continue":
            del self.request.headers["expect"]
            go_on = Response.make(100)
            go_on.headers.clear()
            await self._send(http.ResponseHeaders(self.stream_id, go_on))

    async def start(self, response: Response) -> None:
        self.started = True
        self._frame(response)
        await self._send(http.ResponseHeaders(self.stream_id, response))

    async def switch_protocols(self, response: Response) -> None:
        """From here on, `read` and `write` carry the connection's own bytes."""
        self.started = True
        await self._send(http.ResponseHeaders(self.stream_id, response), self.End(self.stream_id))

    async def reply(self, response: Response, body: bytes, trailers: Headers | None = None) -> None:
        if len(body) > _ONE_WRITE_BYTES or trailers:
            await self.start(response)
            await self.write(body)
            await self.finish(trailers)
            return
        messages: list[http.HttpEvent] = [http.ResponseHeaders(self.stream_id, response)]
        if self.request.method == "HEAD" or response.status_code in (204, 304):
            response.headers.pop("transfer-encoding", None)
        else:
            self._frame(response)
            messages += [self.Data(self.stream_id, body)] if body else []
        self.started = True
        if not self.finished:
            self.finished = True
            with self.layer.link.one_write():
                await self._send(*messages, self.End(self.stream_id))

    async def close(self) -> None:
        await self._drop_upstream()
        await self.release()
        if not self.finished:
            await self.cut()

    def _frame(self, response: Response) -> None:
        if self.request.is_http11 and not response.is_http10 and "content-length" not in response.headers:
            response.headers.setdefault("transfer-encoding", "chunked")

    async def _ask(self, body: bytes | None) -> Upstream:
        await self._drop_upstream()
        upstream = self._upstream = Upstream(self.layer)
        await upstream.open(self.request, has_body=self.has_body)
        if self.has_body and body is None:
            await self.invite_body()
            self._upload = asyncio.create_task(self._relay_upload(upstream))
        else:
            await upstream.write(body or b"")
            await upstream.finish()
        return upstream

    async def _relay_upload(self, upstream: Upstream) -> None:
        while piece := await self.read():
            await upstream.write(piece)
        await upstream.finish(self.trailers)

    async def _drop_upstream(self) -> None:
        if self._upload:
            self._upload.cancel()
        if self._upstream:
            await self._upstream.close()

    def _opened(self, event: events.Event) -> None:
        assert isinstance(event, http.RequestHeaders)
        self.request, self.has_body = event.request, not event.end_stream
        self._upgrading = self.wants_websocket
        self.direct = self.layer.address(self.request)
        self.task = self.layer.link.begin(self)

    def _broken(self, why: str) -> None:
        super()._broken(why)
        self.layer.streams.pop(self.stream_id, None)  # a task that has not begun will never close us
        if self.task:
            self.task.cancel()
