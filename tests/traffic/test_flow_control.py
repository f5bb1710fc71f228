"""Against nginx, which keeps to HTTP/2's windows and retires connections as real sites do."""

import asyncio
import time

import httpx
import pytest

from tests.support.nginx import NGINX, nginx
from tests.support.pages import CLEAN_PAGE
from tests.support.pictures import harmless_picture
from tests.support.proxy import Proxy, eventually

pytestmark = pytest.mark.skipif(not NGINX, reason="nginx is not installed")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "page.html").write_text(CLEAN_PAGE)
    (folder / "photo.bmp").write_bytes(harmless_picture(size=(640, 480), format="BMP"))
    for name, start in (("binary", b""), ("text", b"x" * 20_000_000)):
        with (folder / name).open("wb") as file:
            file.write(start)
            file.truncate(2 << 30)
    with nginx(folder, "keepalive_requests 7;") as running:
        yield running


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, models_folder, site):
    with Proxy(tmp_path_factory.mktemp("proxy"), models_folder, site.root) as running:
        yield running


@pytest.mark.parametrize("name", ["binary", "text"])
def test_a_client_that_stops_reading_stops_the_site_and_nothing_else(either, proxy, site, name):
    (worker,) = proxy.workers()
    either.get(f"{site.https}/page.html")
    memory = worker.memory_info().rss

    def stalled():
        before = sum(worker.cpu_times()[:2])
        time.sleep(0.4)
        return sum(worker.cpu_times()[:2]) == before

    with either.stream("GET", f"{site.https}/{name}") as response:
        pieces = response.iter_raw()
        received = len(next(pieces))
        eventually(stalled)
        assert worker.memory_info().rss - memory < 50_000_000
        assert either.get(f"{site.https}/page.html").text == CLEAN_PAGE
        while received < 60_000_000:
            received += len(next(pieces))


def test_requests_survive_a_site_that_retires_its_connections(proxy, site):
    async def fetch_all():
        async with httpx.AsyncClient(proxy=proxy.url, verify=proxy.trust(), http2=True, timeout=60) as client:
            await client.get(f"{site.https}/page.html")
            return await asyncio.gather(*(client.get(f"{site.https}/photo.bmp") for _ in range(40)))

    assert {each.content for each in asyncio.run(fetch_all())} == {
        harmless_picture(size=(640, 480), format="BMP")
    }
