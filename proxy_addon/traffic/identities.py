"""What a worker remembers about its clients: their logins, and who refuses our certificate."""

import asyncio
import base64
from collections import Counter

from proxy_addon.policy.policy import Policy

_MAX_ENTRIES = 4096


class VerifiedLogins:
    """Browsers repeat their password on each request, and checking it takes a thread."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._names: dict[str, str] = {}

    async def verify(self, authorization: str) -> str | None:
        if authorization not in self._names:
            scheme, _, encoded = authorization.partition(" ")
            try:
                name, _, password = base64.b64decode(encoded).decode().partition(":")
            except ValueError:
                return None
            if scheme.lower() != "basic" or not await asyncio.to_thread(
                self._policy.verify_login, name, password
            ):
                return None
            if len(self._names) >= _MAX_ENTRIES:
                self._names.clear()
            self._names[authorization] = name
        return self._names[authorization]


class CertificateRefusals:
    """Handshakes that a client broke off, with none completed since. Never grounds for an exemption."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()

    def count(self, client: str, host: str) -> None:
        self._counts[client, host] += 1
        if len(self._counts) > _MAX_ENTRIES:
            self._counts = Counter(dict(self._counts.most_common(_MAX_ENTRIES // 2)))

    def forget(self, client: str, host: str) -> None:
        self._counts.pop((client, host), None)

    def by_host(self) -> dict[str, int]:
        hosts: Counter[str] = Counter()
        for (_, host), count in self._counts.items():
            hosts[host] += count
        return dict(hosts.most_common(100))
