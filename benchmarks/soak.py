"""Mixed traffic on loopback for a long while: no clean request may fail, and memory must level off.

uv run python benchmarks/soak.py DATA [MINUTES]
"""

import asyncio
import hashlib
import itertools
import random
import sys
import time
from collections import Counter
from pathlib import Path

import brotli
import httpx
from harness import figleaf, scratch
from websockets.asyncio.client import connect

from tests.support.nginx import nginx
from tests.support.origin import Origin
from tests.support.pages import ADULT_PAGE
from tests.support.pictures import flagged_picture, harmless_picture

CLIENTS = 8
PAUSE = 0.05


class Soak:
    def __init__(self, proxy, site, origin, data):
        self.proxy, self.site, self.origin, self.data = proxy, site, origin, data
        self.done, self.failed, self.numbers = Counter(), Counter(), itertools.count()
        self.files = self.clean_files()
        self.events = origin.add([b"data: tick\n\n", 0.1] * 5, "text/event-stream")
        self.slow = origin.add([b"<!doctype html><p>First", 1.2, b"<p>Second"])
        self.adult, self.form = origin.add(ADULT_PAGE), origin.add("thanks")
        self.bomb = origin.add(
            brotli.compress(b"<p>" * 30_000_000, quality=1), headers={"content-encoding": "br"}
        )
        self.chat = origin.add(["hello", harmless_picture()]).replace("http", "ws")
        self.large = random.Random(0).randbytes(30_000_000)
        (data / "large.bin").write_bytes(self.large)

    def clean_files(self):
        """A sample of those that the classifiers pass: their mistakes are measured elsewhere."""
        files = [
            file for name in ("pages", "photos") for file in (self.data / name).rglob("*") if file.is_file()
        ]
        with self.proxy.client() as client:
            sample = random.Random(0).sample(sorted(files), 1000)
            return [file for file in sample if client.get(self.url_of(file)).content == file.read_bytes()]

    def url_of(self, file, secure=False):
        return httpx.URL(
            self.site.https if secure else self.site.http, path=f"/{file.relative_to(self.data)}"
        )

    async def file(self, client, chance):
        file = chance.choice(self.files)
        return (await client.get(self.url_of(file, chance.random() < 0.8))).content == file.read_bytes()

    async def new_picture(self, client, chance, make=harmless_picture):
        body = make(next(self.numbers))
        url = self.origin.add(body, "image/jpeg", path=f"/{id(chance)}")
        headers = {"referer": f"https://site{next(self.numbers)}.example/"}
        return ((await client.get(url, headers=headers)).content == body) == (make is harmless_picture)

    async def flagged_picture(self, client, chance):
        return await self.new_picture(client, chance, flagged_picture)

    async def adult_page(self, client, chance):
        return (await client.get(self.adult)).status_code == 403

    async def decompression_bomb(self, client, chance):
        return (await client.get(self.bomb)).status_code == 403

    async def event_stream(self, client, chance):
        return (await client.get(self.events)).content == b"data: tick\n\n" * 5

    async def slow_page(self, client, chance):
        return (await client.get(self.slow)).text.endswith("First<p>Second")

    async def upload(self, client, chance):
        body = self.large[: chance.randrange(2_000_000)]
        await client.post(self.form, content=body)
        return any(seen.body_digest == hashlib.sha256(body).hexdigest() for seen in self.origin.seen[-200:])

    async def resumed_download(self, client, chance):
        start = chance.randrange(len(self.large))
        response = await client.get(f"{self.site.https}/large.bin", headers={"range": f"bytes={start}-"})
        return response.content == self.large[start:]

    async def abandoned_download(self, client, chance):
        async with self.connect(chance) as own, own.stream("GET", f"{self.site.https}/large.bin") as response:
            return self.large.startswith(await anext(response.aiter_raw()))

    async def websocket(self, client, chance):
        async with connect(self.chat, proxy=self.proxy.url, ssl=self.proxy.trust()) as talk:
            await talk.send("echo")
            return [await talk.recv() for _ in range(3)] == ["hello", harmless_picture(), "echo"]

    def connect(self, chance):
        return httpx.AsyncClient(
            proxy=self.proxy.url, verify=self.proxy.trust(), http2=chance.random() < 0.6, timeout=60
        )

    async def client(self, seed, until):
        chance = random.Random(seed)
        mix = {self.file: 150, self.new_picture: 30, self.flagged_picture: 4, self.adult_page: 4}
        mix |= {self.event_stream: 3, self.slow_page: 2, self.upload: 2, self.websocket: 3}
        mix |= {self.resumed_download: 0.5, self.abandoned_download: 1, self.decompression_bomb: 0.5}
        while time.monotonic() < until:
            async with self.connect(chance) as client:
                # Every other client keeps its connections long enough for the site to retire them.
                for step in chance.choices(list(mix), list(mix.values()), k=2000 if seed % 2 else 30):
                    try:
                        outcome = "" if await step(client, chance) else "wrong answer"
                    except Exception as error:
                        outcome = repr(error)
                    (self.failed if outcome else self.done)[f"{step.__name__} {outcome}".strip()] += 1
                    await asyncio.sleep(PAUSE)
                    if time.monotonic() > until:
                        break

    async def run(self, minutes):
        until, workers = time.monotonic() + minutes * 60, self.proxy.workers()
        clients = asyncio.gather(*(self.client(seed, until) for seed in range(CLIENTS)))
        for minute in range(1, minutes + 1):
            samples = []
            for _ in range(12):
                await asyncio.sleep(5)
                samples.append([worker.memory_info().rss // 10**6 for worker in workers])
                del self.origin.seen[:-200]
            typical = [sorted(column)[6] for column in zip(*samples, strict=True)]
            everything = sum(each.memory_full_info().pss for each in self.proxy.processes()) // 10**6
            files = sum(worker.num_fds() for worker in workers)
            print(
                f"minute {minute}: {self.done.total()} done, {self.failed.total()} failed; "
                f"workers {typical} MB, all {everything} MB; {files} open files",
                flush=True,
            )
        await clients
        print("done:", dict(self.done), "\nfailed:", dict(self.failed))


def main(data, minutes="20"):
    root, roots = scratch(), scratch() / "roots.pem"
    for name in ("pages", "photos"):
        (root / name).symlink_to(Path(data).resolve() / name)
    with nginx(root, "keepalive_requests 300;") as site, Origin(scratch()) as origin:
        roots.write_bytes(site.root.read_bytes() + origin.root.read_bytes())
        site.root = roots
        with figleaf(site) as proxy:
            soak = Soak(proxy, site, origin, root)
            asyncio.run(soak.run(int(minutes)))
    print(proxy.output.partition("figleaf setup`.\n")[2])
    return bool(soak.failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
