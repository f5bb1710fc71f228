"""A site's response as it arrives: its first bytes, then as much as inspection needs to hold."""

import asyncio
from collections.abc import AsyncIterator

from proxy_addon.inspection.body import Body
from proxy_addon.inspection.inspector import Inspector
from proxy_addon.inspection.limits import INLINE_BYTES, LIGHT_BYTES, MAX_TEXT_BYTES, too_large
from proxy_addon.inspection.pool import Room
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
        self.room = Room(inspector.resources.memory, viewer.client)
        self.content: Content | None = None
        self.is_middle = False  # it is a part of a file, and `content` is from the file's start
        self.range_to_cut: str | None = None  # it is the whole of a file, of which the client wants this

    @property
    def complete(self) -> bool:
        return self.upstream.exhausted

    @property
    def is_unasked_piece(self) -> bool:
        of_picture = self.range_to_cut or self.declared.media_type.startswith("image/")
        return self.response.status_code == 206 and not self.is_middle and bool(of_picture)

    async def more(self, deadline: float | None = None) -> bool:
        data = await self.upstream.read(deadline)
        self.body.add(data)
        return bool(data)

    async def recognise(self) -> Content:
        """Waits for enough bytes; past the deadline, only until a picture can be ruled out."""
        if self.content:
            return self.content
        viewer = self._viewer
        while len(head := self.body.head(HEAD_BYTES)) < HEAD_BYTES and not self.complete:
            if self.body.held_bytes > LIGHT_BYTES:
                raise too_large("the padding before the body's first bytes", LIGHT_BYTES)
            undecided = may_become_picture(head)
            if not await self.more(None if undecided else self.deadline) and not undecided:
                break
        self.content = recognise(head, self.declared, viewer.url, navigation=viewer.navigation)
        return self.content

    async def hold(self, limit: int, deadline: float | None) -> None:
        """Read to the end, the deadline, or just past `limit`."""
        clock = asyncio.get_running_loop().time
        while not self.complete and self.body.held_bytes <= limit:
            if self.body.held_bytes > LIGHT_BYTES:
                started = clock()
                await self.room.make(self._expected_size(limit))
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
        await self.room.make(self._expected_size(enough))
        return await self._inspector.run(MAX_TEXT_BYTES, self._viewer, lambda: body.decode(enough))

    async def take(self) -> tuple[bytes, bytes]:
        size = self.body.decoded_bytes if self.body.compressed else 0
        return await self._inspector.run(size, self._viewer, self.body.take)

    async def steps(self) -> AsyncIterator[bool]:
        """Yields each time that more is ready to `take`: whether it is the last."""
        while True:
            last = await self.decode(LIGHT_BYTES) and self.complete
            yield last
            if last:
                return
            if not self.body.held_bytes:
                await self.more()

    def can_edit(self, original: bytes, edited: bytes | None) -> bool:
        """Whether an edit could go out under the site's own headers."""
        return not self.body.compressed and (self.length is None or len(edited or b"") == len(original))

    def close(self) -> None:
        self.body = Body()  # now, not when the garbage collector gets round to it
        self.room.free()

    def _expected_size(self, limit: int) -> int:
        known = None if self.body.compressed else self.length
        return min(known or MAX_TEXT_BYTES, limit)
