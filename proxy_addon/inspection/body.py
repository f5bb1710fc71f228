"""A body on its way in, kept both as it was sent and decompressed, within the limits."""

from collections import deque

from classifier.errors import LimitExceeded
from proxy_addon.inspection.codings import Decoder
from proxy_addon.inspection.limits import MAX_RATIO, MAX_TEXT_BYTES, MEGABYTE

_SLICE = 16 * 1024  # compressed input is decoded, and can be released, in steps of this


class Body:
    def __init__(self, content_encoding: str = "") -> None:
        self._decoder = Decoder(content_encoding)
        self.compressed = self._decoder.compressed
        self.held_bytes = 0  # as sent
        self.decoded_bytes = 0
        self._waiting: deque[bytes] = deque()
        self._fed: list[bytes] = []
        self._decoded: list[bytes] = []
        self._total_fed = self._total_decoded = 0

    def add(self, data: bytes) -> None:
        self.held_bytes += len(data)
        if self.compressed:
            self._waiting.extend(data[start : start + _SLICE] for start in range(0, len(data), _SLICE))
        elif data:
            self._waiting.append(data)

    def decode(self, enough: int) -> bool:
        """Go on until more than `enough` is decoded. True if the input ran out first."""
        while self.decoded_bytes <= enough:
            if self._pull():
                continue
            if not self._waiting:
                return True
            self._fed.append(self._waiting.popleft())
            self._total_fed += len(self._fed[-1])
            self._decoder.feed(self._fed[-1])
        return False

    def head(self, size: int) -> bytes:
        self.decode(size)
        return self.start(size)

    def start(self, size: int) -> bytes:
        """As `head`, from what has been decoded already."""
        start = b""
        for piece in self._decoded:
            if len(start) >= size:
                break
            start += piece[: size - len(start)]
        return start

    def take(self) -> tuple[bytes, bytes]:
        """Hand over what has been decoded, as sent and decompressed. Each stands for just the other."""
        while self._pull():
            pass
        sent = b"".join(self._fed)
        decoded = b"".join(self._decoded) if self.compressed else sent
        self._fed, self._decoded = [], []
        self.held_bytes -= len(sent)
        self.decoded_bytes = 0
        return sent, decoded

    def give_up(self) -> bytes:
        """Hand over all that is held, as sent, for a body that needs no more inspection."""
        sent = b"".join([*self._fed, *self._waiting])
        self._fed, self._decoded, self._waiting = [], [], deque()
        self.held_bytes = self.decoded_bytes = 0
        return sent

    def _pull(self) -> bool:
        if piece := self._decoder.read():
            self._decoded.append(piece)
            self.decoded_bytes += len(piece)
            self._total_decoded += len(piece)
        swollen = self._total_decoded > max(MAX_TEXT_BYTES, MAX_RATIO * self._total_fed)
        if swollen or (self.compressed and self.decoded_bytes > 3 * MAX_TEXT_BYTES):
            raise LimitExceeded(
                f"the body is over the limit of {MAX_TEXT_BYTES // MEGABYTE} MB once decompressed, "
                f"and over {MAX_RATIO} times its size as sent"
            )
        return bool(piece)
