"""The header with which a load balancer names the real client: HAProxy's PROXY protocol, 1 and 2."""

import asyncio
import ipaddress

_BINARY_SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
_ADDRESS_BYTES = {0x11: 4, 0x21: 16}  # TCP over IPv4, and over IPv6
_LOCAL, _PROXY = 0x20, 0x21


async def read_client(reader: asyncio.StreamReader) -> str | None:
    """None for the balancer's own health checks. Raises ValueError or EOFError without a header."""
    start = await reader.readexactly(len(_BINARY_SIGNATURE))
    if start == _BINARY_SIGNATURE:
        command, family, *length = await reader.readexactly(4)
        addresses = await reader.readexactly(int.from_bytes(length))
        if command == _LOCAL:
            return None
        size = _ADDRESS_BYTES.get(family)
        if command != _PROXY or not size or len(addresses) < 2 * size + 4:
            raise ValueError("malformed PROXY header")
        return str(ipaddress.ip_address(addresses[:size]))
    if not start.startswith(b"PROXY "):
        raise ValueError("no PROXY header")
    _, family_name, *fields = (start + await reader.readline()).decode("ascii").split()
    if family_name == "UNKNOWN":
        return None
    source, _, _, _ = fields
    return str(ipaddress.ip_address(source))
