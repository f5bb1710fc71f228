"""Carries out decisions on one response: the original, an edited copy, the block page, or a cut."""

from dataclasses import replace

from proxy_addon.inspection.decision import Decision, Finding
from proxy_addon.portal.pages import block_page
from proxy_addon.traffic import replies
from proxy_addon.traffic.download import Download
from proxy_addon.traffic.engine.exchange import Exchange
from proxy_addon.traffic.ranges import cut_range
from proxy_addon.traffic.visit import Visit


class Refused(Exception):
    def __init__(self, finding: Finding) -> None:
        self.finding = finding


class Outlet:
    def __init__(self, exchange: Exchange, visit: Visit, download: Download) -> None:
        self._exchange, self._visit, self._download = exchange, visit, download
        self._unsent: list[bytes] = []  # taken from the body for inspection, as the site sent it
        self.rewriting = False  # the client is getting decompressed text, which we may edit

    @property
    def started(self) -> bool:
        return self._exchange.started

    async def take(self) -> bytes:
        """What has been decoded so far. Its original waits here for the decision."""
        sent, decoded = await self._download.take()
        self._unsent.append(sent)
        return decoded

    def replacement(self, decision: Decision) -> bytes | None:
        """Logs `decision`, and returns what must go in place of the original. Raises if nothing may."""
        if decision.refusal:
            raise Refused(decision.refusal)
        for finding in decision.findings:
            self._visit.log(finding)
        if self._visit.log_only:
            return None
        if decision.findings:
            # A flagged page that is served must come past us on each visit, to mark its pictures.
            self._download.response.headers["Cache-Control"] = "no-store"
        return decision.replacement

    def require(self, decision: Decision, *, editable: bool) -> None:
        """A change that cannot be made is a refusal."""
        if decision.replacement is not None and not editable and not self._visit.log_only:
            raise Refused(decision.findings[-1])

    async def send_whole(self, decision: Decision) -> None:
        download, exchange = self._download, self._exchange
        self.require(decision, editable=not self.started and not download.is_middle)
        if (body := self.replacement(decision)) is None:
            if self.started or download.upstream.error:
                await self.stream_the_rest()
                return
            body = b"".join(self._unsent)
            if download.range_to_cut:
                body = cut_range(download.response, body, download.range_to_cut)
            await exchange.reply(download.response, body, download.upstream.trailers)
        elif decision.media_type:
            await exchange.reply(replies.for_picture(download.response, body, decision.media_type), body)
        else:
            await exchange.reply(replies.for_edited_text(download.response, len(body)), body)

    async def start_rewriting(self) -> None:
        self.rewriting = True
        await self._exchange.start(replies.for_edited_text(self._download.response, None))

    async def release(self, instead: bytes | None = None) -> None:
        """Send all that was taken, or `instead`."""
        if not self.started:
            await self._exchange.start(self._download.response)
        unsent, self._unsent = self._unsent, []
        for piece in unsent if instead is None else [instead]:
            await self._exchange.write(piece)

    async def stream_the_rest(self) -> None:
        download, upstream = self._download, self._download.upstream
        self._unsent.append(download.body.give_up())
        await self.release()
        download.room.free()
        while piece := await upstream.read():
            await self._exchange.write(piece)
        await (self._exchange.cut() if upstream.error else self._exchange.finish(upstream.trailers))

    async def refuse(self, finding: Finding) -> None:
        visit = self._visit
        visit.log(replace(finding, action="cut") if self.started else finding)
        if visit.log_only:
            await self.stream_the_rest()
        elif self.started:
            await self._exchange.cut()
        else:
            page = block_page(finding.category, visit.viewer.url, visit.language)
            await self._exchange.reply(replies.in_place_of(self._download.response, page), page.body)
