"""Range requests. The middle of a file does not say what it is, and pieces of a picture can be joined."""

from collections.abc import Awaitable, Callable

from mitmproxy.http import Request, Response
from werkzeug.http import parse_range_header

from classifier.errors import FigleafError
from proxy_addon.inspection.limits import SAMPLE_BYTES
from proxy_addon.inspection.sniffing import HEAD_BYTES
from proxy_addon.traffic.download import Download

WHOLE = "bytes=0-"


async def fetch_range(request: Request, wanted: str, fetch: Callable[[], Awaitable[Download]]) -> Download:
    """Ask for the file's start first. Then fetch a picture or a page whole, and anything else as asked."""
    request.headers["range"] = f"bytes=0-{HEAD_BYTES - 1}"
    probe = await fetch()
    if probe.response.status_code != 206:
        return probe  # the real request would have had this answer too
    try:
        content = await probe.recognise()
    except FigleafError:
        return probe  # inspection meets the same error, and withholds
    size = probe.headers.get("content-range", "").rpartition("/")[2]
    small = size.isdecimal() and int(size) <= SAMPLE_BYTES
    if content.nature == "picture" or (content.nature == "text" and small):
        del request.headers["range"]
        request.headers.pop("if-range", None)
        download = await fetch()
        download.range_to_cut = wanted
    else:
        request.headers["range"] = wanted
        download = await fetch()
        if download.response.status_code == 206:
            download.content, download.is_middle = content, True
    return download


def cut_range(response: Response, whole: bytes, wanted: str) -> bytes:
    """Make `response` a 206. For several ranges, or one that does not fit, the whole is a valid answer."""
    parsed = parse_range_header(wanted)
    span = parsed and response.status_code == 200 and parsed.range_for_length(len(whole))
    if not span:
        return whole
    start, stop = span
    response.status_code, response.reason = 206, "Partial Content"
    response.headers.pop("transfer-encoding", None)
    response.headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(whole)}"
    response.headers["Content-Length"] = str(stop - start)
    return whole[start:stop]
