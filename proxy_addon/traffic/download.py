"""A site's response as it arrives: its first bytes, then as much as inspection needs to hold."""

import asyncio

from proxy_addon.inspection.body import Body
from proxy_addon.inspection.inspector import Inspector
from proxy_addon.inspection.limits import INLINE_BYTES, LIGHT_BYTES, MAX_TEXT_BYTES
from proxy_addon.inspection.sniffing import HEAD_BYTES, Content, Declared, may_become_picture, recognise
from proxy_addon.inspection.viewer import Viewer
from proxy_addon.traffic.engine.exchange import Upstream
from proxy_addon.traffic.visit import header_values

HOLD_SECONDS = 1.0
# Alt-Svc invites QUIC, which goes round the proxy; a dictionary makes later bodies unreadable.
_DROPPED_HEADERS = ("alt-svc", "use-as-dictionary")


class Download:
    def __init__(self, upstream: Upstream, inspector: Inspector, viewer: Viewer) -> None:
        self.upstream, self.response = upstream, upstream.response
        self._inspector, self._viewer = inspector, viewer
        self.headers = headers = header_values(self.response.headers)
        for name in _DROPPED_HEADERS:
            if name in headers:
                del self.response.headers[name]
        self.declared = Declared.parse(
            headers.get("content-type", ""), headers.get("content-disposition", ""), headers.get("rating")
        )
        length = headers.get("content-length", "")
        self.length = int(length) if length.isdecimal() else None
        self.body = Body(headers.get("content-encoding", ""))
        self.deadline = asyncio.get_running_loop().time() + (0 if self.declared.live else HOLD_SECONDS)
        self._reserved = 0

    @property
    def complete(self) -> bool:
        return self.upstream.exhausted

    async def more(self, deadline: float | None = None) -> bool:
        data = await self.upstream.read(deadline)
        self.body.add(data)
        return bool(data)

    async def recognise(self) -> Content:
        """Waits for enough bytes; past the deadline, only until a picture can be ruled out."""
        viewer = self._viewer
        while len(head := self.body.head(HEAD_BYTES)) < HEAD_BYTES and not self.complete:
            if self.body.held_bytes > LIGHT_BYTES:
                await self.hold(MAX_TEXT_BYTES, None)  # compressed padding: `head` must be all there is
                head = self.body.head(HEAD_BYTES)
                break
            undecided = may_become_picture(head)
            if not await self.more(None if undecided else self.deadline) and not undecided:
                break
        return recognise(head, self.declared, viewer.url, navigation=viewer.navigation)

    async def hold(self, limit: int, deadline: float | None) -> None:
        """Read to the end, the deadline, or just past `limit`."""
        clock = asyncio.get_running_loop().time
        while not self.complete and self.body.held_bytes <= limit:
            if self.body.held_bytes > LIGHT_BYTES and not self._reserved:
                started = clock()
                await self._make_room(limit)
                deadline = deadline and deadline + clock() - started  # our queue is not the site's delay
            await self.more(deadline)
            if deadline and clock() >= deadline:
                return

    async def decode(self, enough: int) -> bool:
        """As `Body.decode`, but large bodies wait for memory and are decoded in a thread."""
        body = self.body
        if not body.compressed:
            return body.decode(enough)
        if body.decode(min(enough, INLINE_BYTES)):
            return True
        if await self._inspector.run(
            LIGHT_BYTES, self._viewer, lambda: body.decode(min(enough, LIGHT_BYTES))
        ):
            return True
        await self._make_room(enough)
        return await self._inspector.run(MAX_TEXT_BYTES, self._viewer, lambda: body.decode(enough))

    async def take(self) -> tuple[bytes, bytes]:
        size = self.body.decoded_bytes if self.body.compressed else 0
        return await self._inspector.run(size, self._viewer, self.body.take)

    def free_room(self) -> None:
        if self._reserved:
            self._inspector.resources.memory.release(self._viewer.client, self._reserved)
            self._reserved = 0

    async def _make_room(self, limit: int) -> None:
        # All at once: two bodies that each held half the room and wanted more would wait for ever.
        if not self._reserved:
            known = None if self.body.compressed else self.length
            size = min(known, limit) if known else min(limit, MAX_TEXT_BYTES)
            await self._inspector.resources.memory.reserve(self._viewer.client, size)
            self._reserved = size
