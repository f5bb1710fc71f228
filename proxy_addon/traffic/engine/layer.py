"""mitmproxy's HTTP layer, with channels in place of its streams."""

import itertools
from typing import TYPE_CHECKING

from mitmproxy.connection import ConnectionState
from mitmproxy.http import Request
from mitmproxy.net.tls import starts_like_tls_record
from mitmproxy.proxy import events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator, Layer, NextLayer
from mitmproxy.proxy.layers import ClientTLSLayer, ServerTLSLayer, http

from proxy_addon.traffic.engine.channel import Channel, Outgoing
from proxy_addon.traffic.engine.exchange import Exchange

if TYPE_CHECKING:
    from proxy_addon.traffic.engine.link import Link


class ExchangeLayer(http.HttpLayer):
    def __init__(self, context: Context, mode: http.HTTPMode, link: "Link") -> None:
        super().__init__(context, mode)
        self.link = link
        self.upstream_ids = itertools.count(2, 2)  # clients use the odd ones
        self._tunnel: http.HttpStream | None = None

    def adopt(self, channel: Channel) -> None:
        self.streams[channel.stream_id] = channel  # type: ignore[assignment]

    def address(self, request: Request) -> bool:
        """Point `request` at its real destination. True if it names none."""
        if self.mode is http.HTTPMode.transparent:
            assert self.context.server.address
            request.data.host, request.data.port = self.context.server.address
            request.scheme = "https" if self.context.client.tls else "http"
        if not request.is_http2:
            request.authority = ""  # sites expect the path alone
        return not request.host

    def take_tunnel_error(self) -> str | None:
        """Why the early connection to the tunnel's site failed. The next request tries afresh."""
        error, self.context.server.error = self.context.server.error, None
        return error if self.mode is http.HTTPMode.transparent else None

    def make_stream(self, stream_id: int) -> CommandGenerator[None]:
        request = getattr(self.connections[self.context.client], "request", None)
        if self.mode is http.HTTPMode.regular and request and request.method == "CONNECT":
            yield from super().make_stream(stream_id)
            self._tunnel = self.streams[stream_id]
        else:
            self.adopt(Exchange(self, stream_id))

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, Outgoing):
            receiver = event.channel if event.channel.layer is self else self._tunnel
            yield from self.event_to_child(receiver, event)  # type: ignore[arg-type]
            return
        yield from super()._handle_event(event)
        if isinstance(event, events.ConnectionClosed):
            # A client that stays for days would keep every site that it has visited in memory.
            gone = event.connection
            if gone is not self.context.client and gone.state is ConnectionState.CLOSED:
                self.connections.pop(gone, None)


def choose_layer(choice: NextLayer, link: "Link") -> Layer | None:
    """Inside a tunnel there is TLS, once, or HTTP. Anything else fails as bad HTTP."""
    context, first_bytes = choice.context, choice.data_client()
    if context.client.tls:
        return ExchangeLayer(context, http.HTTPMode.transparent, link)
    if len(first_bytes) < 3:
        return None
    if not starts_like_tls_record(first_bytes):
        return ExchangeLayer(context, http.HTTPMode.transparent, link)
    server_side = ServerTLSLayer(context)
    server_side.child_layer = ClientTLSLayer(context)
    return server_side
