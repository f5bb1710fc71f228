"""WebSocket messages from a site are judged one by one. What the client sends is not read."""

import asyncio
from dataclasses import replace

from wsproto.frame_protocol import CloseReason, Frame, FrameProtocol, Opcode, ParseFailed

from classifier.errors import Unreadable
from proxy_addon.inspection.decision import Decision, Finding
from proxy_addon.inspection.inspector import Inspector
from proxy_addon.inspection.limits import MAX_TEXT_BYTES, too_large
from proxy_addon.inspection.sniffing import Declared
from proxy_addon.traffic.download import Download
from proxy_addon.traffic.engine.channel import Channel
from proxy_addon.traffic.engine.exchange import Exchange, UpstreamError
from proxy_addon.traffic.visit import Visit


async def relay_websocket(
    exchange: Exchange, download: Download, visit: Visit, inspector: Inspector, *, inspect: bool
) -> None:
    if not exchange.wants_websocket:
        raise UpstreamError("the site switched to a protocol that was not asked for")
    upstream = download.upstream
    await exchange.switch_protocols(upstream.response)
    upstream.finished = False
    incoming = _Messages(exchange, visit, inspector).relay(download) if inspect else _copy(upstream, exchange)
    directions = [asyncio.create_task(incoming), asyncio.create_task(_copy(exchange, upstream))]
    try:
        done, _ = await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for direction in directions:
            direction.cancel()


async def _copy(source: Channel, sink: Channel) -> None:
    while data := await source.read():
        await sink.write(data)


class _Messages:
    def __init__(self, exchange: Exchange, visit: Visit, inspector: Inspector) -> None:
        self._exchange, self._visit, self._inspector = exchange, visit, inspector
        self._reader = FrameProtocol(client=True, extensions=[])
        self._writer = FrameProtocol(client=False, extensions=[])
        self._message = bytearray()

    async def relay(self, download: Download) -> None:
        try:
            while data := await download.upstream.read():
                self._reader.receive_bytes(data)
                for frame in self._reader.received_frames():
                    await self._exchange.write(bytes(await self._pass_on(frame)))
                await download.room.fit(len(self._message))
        except Exception as error:
            cause = Unreadable(f"bad WebSocket data: {error}") if isinstance(error, ParseFailed) else error
            self._visit.log(replace(Finding.unchecked(cause, "other"), action="cut"))
            await self._exchange.write(bytes(self._writer.close(CloseReason.POLICY_VIOLATION, "Figleaf")))

    async def _pass_on(self, frame: Frame) -> bytes | bytearray:
        payload = frame.payload
        if isinstance(payload, tuple):
            return self._writer.close(*payload)
        data = payload.encode() if isinstance(payload, str) else payload
        if frame.opcode in (Opcode.PING, Opcode.PONG):
            return self._writer.ping(data) if frame.opcode is Opcode.PING else self._writer.pong(data)
        self._message += data
        if len(self._message) > MAX_TEXT_BYTES:
            raise too_large("a WebSocket message", MAX_TEXT_BYTES)
        if not frame.message_finished:
            return b""
        message, self._message = bytes(self._message), bytearray()
        shown = self._apply(
            await self._inspector.inspect_message(message, self._visit.viewer, Declared()), message
        )
        if shown is None:
            return b""
        return self._writer.send_data(shown.decode(errors="replace") if isinstance(payload, str) else shown)

    def _apply(self, decision: Decision, message: bytes) -> bytes | None:
        for finding in [decision.refusal] if decision.refusal else decision.findings:
            self._visit.log(finding)
        if self._visit.log_only:
            return message
        return None if decision.refusal else decision.replacement or message
