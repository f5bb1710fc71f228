"""Responses that we make, or change."""

from mitmproxy.http import Headers, Response

from proxy_addon.portal.pages import Reply

_DESCRIBE_THE_ORIGINAL = (
    "accept-ranges",
    "age",
    "content-digest",
    "content-encoding",
    "content-length",
    "content-md5",
    "content-range",
    "digest",
    "etag",
    "expires",
    "last-modified",
    "repr-digest",
    "transfer-encoding",
)
# A script that could read the original must be able to read what replaces it.
_GRANT_ACCESS = (b"access-control-", b"cross-origin-resource-policy", b"timing-allow-origin", b"set-cookie")


def from_page(page: Reply) -> Response:
    return Response.make(page.status, page.body, dict(page.headers))


def in_place_of(original: Response, page: Reply) -> Response:
    response = from_page(page)
    kept = tuple(field for field in original.headers.fields if field[0].lower().startswith(_GRANT_ACCESS))
    response.headers = Headers(response.headers.fields + kept)
    return response


def for_picture(original: Response, body: bytes, media_type: str) -> Response:
    return in_place_of(original, Reply(200, {"Content-Type": media_type, "Cache-Control": "no-store"}, body))


def for_edited_text(original: Response, length: int | None) -> Response:
    """The original's headers, true of its decompressed and edited text."""
    response = original.copy()
    for name in _DESCRIBE_THE_ORIGINAL:
        response.headers.pop(name, None)
    response.headers["Cache-Control"] = "no-store"
    if length is not None:
        response.headers["Content-Length"] = str(length)
    if response.status_code == 206:
        response.status_code, response.reason = 200, "OK"
    return response
