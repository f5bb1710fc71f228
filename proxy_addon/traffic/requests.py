"""What is changed in a request before it goes to the site."""

from mitmproxy.http import Request

from proxy_addon.inspection.codings import READABLE
from proxy_addon.policy import safesearch
from proxy_addon.traffic.visit import Visit

_FOR_THE_PROXY = ("proxy-authorization", "proxy-connection")
# Each would let the site send something that we cannot read.
_UNREADABLE = ("available-dictionary", "dictionary-id", "sec-websocket-extensions")
CONDITIONS = ("if-none-match", "if-modified-since")


def prepare(request: Request, visit: Visit, *, inspect: bool, revalidate: bool) -> None:
    """Without `revalidate`, the site must send the body even if the browser has it already."""
    seen = visit.headers
    dropped = [*_FOR_THE_PROXY, *(_UNREADABLE if inspect else ()), *(() if revalidate else CONDITIONS)]
    if seen.get("upgrade", "websocket").lower() != "websocket":
        dropped += ["upgrade", "connection", "http2-settings"]  # any other protocol is a raw tunnel
    for name in dropped:
        if name in seen:
            del request.headers[name]
    if inspect and "accept-encoding" in seen:
        offers = [offer.strip() for offer in seen["accept-encoding"].split(",")]
        readable = [offer for offer in offers if offer.partition(";")[0].strip().lower() in READABLE]
        if readable != offers:
            request.headers["accept-encoding"] = ", ".join(readable) or "identity"


def force_safesearch(request: Request, visit: Visit, form: bytes | None) -> bytes | None:
    """Returns the form to send. Every name counts: a false one must not turn SafeSearch off."""
    cookie = visit.headers.get("cookie", "")
    for host in visit.names:
        if rewrite := safesearch.enforce(visit.profile, host, request.path, cookie):
            request.path = rewrite.path
            for name, value in rewrite.headers.items():
                request.headers[name] = value
            if rewrite.cookie != cookie:
                request.headers["cookie"] = rewrite.cookie.encode("latin-1")
            if form is not None and rewrite.form:
                form = safesearch.force_fields(form.decode("latin-1"), rewrite.form).encode("latin-1")
            break
    if form is not None:
        request.headers.pop("transfer-encoding", None)
        request.headers["content-length"] = str(len(form))
    return form
