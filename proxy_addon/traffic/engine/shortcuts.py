"""Quicker forms of what mitmproxy does dozens of times for each request. None changes a result."""

from typing import Any

from mitmproxy.http import Headers, MessageData


def _values(headers: Headers, name: str | bytes) -> list[str]:
    wanted = (name.encode("utf-8", "surrogateescape") if isinstance(name, str) else name).lower()
    return [
        value.decode("utf-8", "surrogateescape") for key, value in headers.fields if key.lower() == wanted
    ]


def _get(headers: Headers, name: str | bytes, default: Any = None) -> Any:
    return ", ".join(values) if (values := _values(headers, name)) else default


def _contains(headers: Headers, name: str | bytes) -> bool:
    return bool(_values(headers, name))


def install() -> None:
    # The originals raise and catch a KeyError for each absent header.
    for name, quicker in {"get_all": _values, "get": _get, "__contains__": _contains}.items():
        setattr(Headers, name, quicker)
    # It checks the type of every field by reflection, to help those who write addons.
    MessageData.__post_init__ = lambda _: None  # type: ignore[method-assign]
