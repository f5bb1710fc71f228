"""A response's one trip: first bytes, bounded decode, decision, then deliver, blur or block."""

import asyncio
from dataclasses import replace

from mitmproxy.http import Response
from werkzeug.http import parse_range_header

from classifier.errors import Unreadable
from classifier.image.formats import MAX_BYTES
from proxy_addon.inspection.decision import Decision, Finding
from proxy_addon.inspection.inspector import Inspector
from proxy_addon.inspection.limits import (
    LIGHT_BYTES,
    MAX_TEXT_BYTES,
    PICTURE_SECONDS,
    SAMPLE_BYTES,
    Overloaded,
    too_large,
)
from proxy_addon.inspection.multipart import Splitter
from proxy_addon.inspection.pieces import PieceInspector
from proxy_addon.inspection.sniffing import HEAD_BYTES, Content
from proxy_addon.portal.pages import block_page
from proxy_addon.traffic import replies
from proxy_addon.traffic.download import Download
from proxy_addon.traffic.engine.exchange import Exchange, UpstreamError
from proxy_addon.traffic.visit import Visit
from proxy_addon.traffic.websocket import relay_websocket


class _Refused(Exception):
    def __init__(self, finding: Finding) -> None:
        self.finding = finding


class Relay:
    download: Download

    def __init__(self, exchange: Exchange, visit: Visit, inspector: Inspector) -> None:
        self._exchange, self._visit, self._inspector, self._viewer = exchange, visit, inspector, visit.viewer
        self._content: Content | None = None
        self._range: str | None = None  # the part that the client asked for, of a file that we fetch whole
        self._unsent: list[bytes] = []  # taken from the body and not yet written, as the site sent it

    async def run(self, form: bytes | None, *, inspect: bool) -> None:
        exchange = self._exchange
        wanted = self._visit.headers.get("range", "bytes=0-") if inspect else "bytes=0-"
        if wanted != "bytes=0-" and exchange.request.method == "GET" and not exchange.has_body:
            await self._fetch_range(wanted)
        else:
            if wanted != "bytes=0-" and exchange.request.method != "HEAD":
                del exchange.request.headers["range"]
            await self._fetch(form)
        download, response = self.download, self.download.response
        try:
            if response.status_code == 101:
                await relay_websocket(
                    exchange, download.upstream, self._visit, self._inspector, inspect=inspect
                )
            elif exchange.request.method == "HEAD" or response.status_code in (204, 304):
                await exchange.reply(response, b"")
            elif inspect:
                await self._inspect()
            else:
                await self._stream()
        finally:
            download.free_room()

    async def _fetch(self, form: bytes | None = None) -> None:
        self.download = Download(await self._exchange.fetch(form), self._inspector, self._viewer)

    async def _fetch_range(self, wanted: str) -> None:
        """The middle of a file does not say what it is, so ask for its start first."""
        headers = self._exchange.request.headers
        headers["range"] = f"bytes=0-{HEAD_BYTES - 1}"
        await self._fetch()
        probe = self.download
        if probe.response.status_code != 206:
            return  # the real request would have had this answer too
        try:
            content = await probe.recognise()
        except Unreadable:
            return  # inspection meets the same error, and withholds
        finally:
            probe.free_room()
        size = probe.headers.get("content-range", "").rpartition("/")[2]
        small = size.isdecimal() and int(size) <= SAMPLE_BYTES
        if content.nature == "picture" or (content.nature == "text" and small):
            self._range = wanted
            del headers["range"]
            headers.pop("if-range", None)
        else:
            headers["range"] = wanted
        await self._fetch()
        if self.download.response.status_code == 206 and not self._range:
            self._content = content

    async def _inspect(self) -> None:
        """Every way out of here, but a finished response, withholds."""
        try:
            await self._deliver()
            return
        except UpstreamError:
            raise
        except _Refused as refused:
            finding = refused.finding
        except Exception as error:
            is_picture = self._content and self._content.nature == "picture"
            if is_picture and not self._exchange.started and not self._visit.log_only:
                start = self.download.body.give_up()[: HEAD_BYTES * 128]
                await self._send_changed(await self._inspector.pictures.withhold(error, start, self._viewer))
                return
            finding = Finding.unchecked(error, "page")
        if self._visit.log_only:
            self._visit.log(finding)
            await self._stream()
        elif self._exchange.started:
            self._visit.log(replace(finding, action="cut"))
            await self._exchange.cut()
        else:
            self._visit.log(finding)
            page = block_page(finding.category, self._viewer.url, self._visit.language)
            await self._exchange.reply(replies.in_place_of(self.download.response, page), page.body)

    async def _deliver(self) -> None:
        download, inspector = self.download, self._inspector
        if download.declared.live and not await download.more(download.deadline + 0.1):
            await self._exchange.start(download.response)  # a browser waits for this to say "connected"
        content = self._content = self._content or await download.recognise()
        if self._viewer.navigation or download.declared.media_type == "text/css":
            inspector.marks.follow(self._viewer)
        if content.nature == "video" and (refusal := inspector.refuse_video(self._viewer)):
            raise _Refused(refusal)
        if content.nature == "picture":
            await self._deliver_picture(content)
        elif content.nature == "multipart":
            await self._deliver_parts(content)
        elif content.nature == "text" or content.form:
            await self._deliver_text(content)
        elif download.response.status_code == 206 and self._is_piece_of_picture():
            raise Unreadable("the site sent part of a picture, and would not send the whole")
        else:
            await self._stream()

    def _is_piece_of_picture(self) -> bool:
        asked_for_part = "range" in self._exchange.request.headers
        return bool(self._range) or (not asked_for_part and "image/" in self.download.declared.media_type)

    async def _deliver_picture(self, content: Content) -> None:
        download = self.download
        if (download.length or 0) <= MAX_BYTES:
            await download.hold(MAX_BYTES, asyncio.get_running_loop().time() + PICTURE_SECONDS)
        if max(download.length or 0, download.body.held_bytes) > MAX_BYTES or not await download.decode(
            MAX_BYTES
        ):
            raise too_large("the picture", MAX_BYTES)
        if not download.complete:
            raise Overloaded(f"the picture took more than {PICTURE_SECONDS} s to arrive")
        if download.upstream.error:
            raise UpstreamError(download.upstream.error)
        await self._deliver_whole(content)

    async def _deliver_text(self, content: Content) -> None:
        download = self.download
        limit = SAMPLE_BYTES if _is_data_file(content) else MAX_TEXT_BYTES
        fits = (download.length or 0) <= limit
        if fits:
            await download.hold(limit, None if self._range else download.deadline)
            fits = download.body.held_bytes <= limit and await download.decode(limit)
        if not fits and (self._range or (content.form == "html" and not content.declared.attachment)):
            raise too_large("the page", limit)
        if fits and download.complete and not self._exchange.started:
            await self._deliver_whole(content)
        else:
            await self._deliver_pieces(content)

    async def _deliver_whole(self, content: Content) -> None:
        download, exchange = self.download, self._exchange
        sent, decoded = await download.take()
        self._unsent.append(sent)
        decision = await self._inspector.inspect(decoded, content, self._viewer)
        del decoded
        if self._changes(decision):
            await self._send_changed(decision)
        elif exchange.started or download.upstream.error:
            await self._stream()
        else:
            part = self._cut_range(download.response, sent) if self._range else sent
            await exchange.reply(download.response, part, download.upstream.trailers)

    async def _deliver_pieces(self, content: Content) -> None:
        download, exchange = self.download, self._exchange
        pieces = PieceInspector(self._inspector, content, self._viewer)
        rewriting, judged = False, 0
        while True:
            last = await download.decode(LIGHT_BYTES) and download.complete
            sent, decoded = await download.take()
            self._unsent.append(sent)
            judged += len(decoded)
            if settled := await pieces.feed(decoded, last=last):
                changed = self._changes(settled.decision)
                edited = settled.decision.replacement if changed else None
                if changed and not exchange.started and settled.editable and not self._is_middle:
                    rewriting = True
                    await exchange.start(replies.for_edited_text(download.response, None))
                elif edited and not (settled.editable and (rewriting or self._fits(edited, settled.text))):
                    raise _Refused(settled.decision.findings[-1])
                self._log(settled.decision if changed else None)
                if edited or rewriting:
                    self._unsent = [edited or settled.text]
                await self._flush()
                download.free_room()
                if not rewriting and _is_data_file(content) and judged >= SAMPLE_BYTES:
                    break
            if last:
                break
            if not download.body.held_bytes:
                await download.more()
        await self._stream()

    async def _deliver_parts(self, content: Content) -> None:
        download, exchange = self.download, self._exchange
        splitter = Splitter(content.declared.boundary or "")
        if content.declared.media_type != "multipart/x-mixed-replace":
            await download.hold(LIGHT_BYTES, download.deadline)
        while True:
            last = await download.decode(LIGHT_BYTES) and download.complete
            sent, decoded = await download.take()
            self._unsent, parts, changed = [sent], [], False
            for part in splitter.feed(decoded, last=last):
                decision = await self._inspector.inspect_message(part.body, self._viewer, part.declared)
                if self._changes(decision):
                    self._log(decision)
                    changed = True
                parts.append(part.written(decision.replacement, decision.media_type))
            whole_and_clean = last and not changed and not exchange.started
            if not whole_and_clean and not self._visit.log_only:
                self._unsent = parts
                if not exchange.started:
                    await exchange.start(replies.for_edited_text(download.response, None))
            await self._flush()
            download.free_room()
            if last:
                return await self._stream()
            if not download.body.held_bytes:
                await download.more()

    def _changes(self, decision: Decision) -> bool:
        """Whether the client must get something other than the original. The caller then logs why."""
        if decision.refusal:
            raise _Refused(decision.refusal)
        if decision.replacement is not None and not self._visit.log_only:
            return True
        if decision.findings and not self._visit.log_only:
            # A flagged page that is served must come past us on each visit, to mark its pictures.
            self.download.response.headers["Cache-Control"] = "no-store"
        self._log(decision)
        return False

    def _log(self, decision: Decision | None) -> None:
        for finding in decision.findings if decision else ():
            self._visit.log(finding)

    async def _send_changed(self, decision: Decision) -> None:
        assert decision.replacement is not None
        if self._exchange.started or (self._is_middle and not decision.media_type):
            raise _Refused(decision.findings[-1])
        self._log(decision)
        original, body = self.download.response, decision.replacement
        if decision.media_type:
            await self._exchange.reply(replies.for_picture(original, body, decision.media_type), body)
        else:
            await self._exchange.reply(replies.for_edited_text(original, len(body)), body)

    @property
    def _is_middle(self) -> bool:
        return self.download.response.status_code == 206 and self._visit.headers.get("range") != "bytes=0-"

    def _fits(self, edited: bytes, original: bytes) -> bool:
        """Whether an edit can go out under the headers that have already left."""
        download = self.download
        return not download.body.compressed and (download.length is None or len(edited) == len(original))

    def _cut_range(self, response: Response, whole: bytes) -> bytes:
        wanted = parse_range_header(self._range)
        span = wanted and response.status_code == 200 and wanted.range_for_length(len(whole))
        if not span:
            return whole
        start, stop = span
        response.status_code, response.reason = 206, "Partial Content"
        response.headers.pop("transfer-encoding", None)
        response.headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(whole)}"
        response.headers["Content-Length"] = str(stop - start)
        return whole[start:stop]

    async def _flush(self) -> None:
        if not self._exchange.started:
            await self._exchange.start(self.download.response)
        unsent, self._unsent = self._unsent, []
        for piece in unsent:
            await self._exchange.write(piece)

    async def _stream(self) -> None:
        """Send the rest without looking at it."""
        download, upstream = self.download, self.download.upstream
        self._unsent.append(download.body.give_up())
        await self._flush()
        download.free_room()
        while piece := await upstream.read():
            await self._exchange.write(piece)
        await (self._exchange.cut() if upstream.error else self._exchange.finish(upstream.trailers))


def _is_data_file(content: Content) -> bool:
    """A log, a CSV export or a disk image that happens to look like text."""
    return content.form == "plain" and content.declared.download
