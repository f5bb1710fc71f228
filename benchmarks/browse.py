"""Puts a data folder behind a local HTTPS server, fetches all of it through Figleaf, and counts.

    uv run python benchmarks/browse.py DATA [SCREENSHOT_FOLDER]

With a folder for screenshots, it also browses a few pages in Chromium. Pictures in them that the
filter passes are shown as they are.
"""

import shutil
import sys
import time
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

from harness import figleaf, scratch, urls_under
from playwright.sync_api import sync_playwright

from tests.support.fixtures import CHROMIUM_FLAGS
from tests.support.nginx import nginx

FOLDERS = (
    "pages",
    "sensitive",
    "photos",
    "formats",
    "standins/art",
    "standins/athletes",
    "adult_pages/held-out",
)


def fetch_all(proxy, site, root):
    for folder in FOLDERS:
        changed, urls = [], urls_under(root / folder, root, site.https)
        with proxy.client(http2=True) as client:
            for url in urls:
                # Each from a page of its own, so that one verdict does not make the next stricter.
                response = client.get(url, headers={"referer": f"{url}?page"})
                if response.content != (root / unquote(urlsplit(url).path[1:])).read_bytes():
                    changed.append(url)
        time.sleep(2)
        logged = {event["url"]: event for event in proxy.log() if event["reasons"]}
        why = Counter(f"{logged[url]['action']} {logged[url]['category']}" for url in changed)
        print(f"{folder}: {len(urls) - len(changed)} of {len(urls)} untouched; the log explains {dict(why)}")
        for url in changed:
            if folder in ("pages", "sensitive", "photos", "formats"):
                print(f"    {urlsplit(url).path}: {logged[url]['reasons'][0]}")


def screenshots(proxy, site, root, folder):
    for name, count in (("photos/coco", 24), ("standins/art", 14)):
        pictures = "".join(
            f'<img height=170 src="{url}"> ' for url in urls_under(root / name, root, "")[:count]
        )
        (root / f"{Path(name).name}.html").write_text(f"<h1>{name}</h1>{pictures}")
    pages = {
        "photos": "/coco.html",
        "art": "/art.html",
        "ordinary": urls_under(root / "pages/debian-handbook", root, "")[0],
        "adult": next(
            url for url in urls_under(root / "adult_pages/tuning/en", root, "") if url.endswith(".html")
        ),
    }
    flags = [*CHROMIUM_FLAGS, proxy.browser_flag()]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags) as browser,
    ):
        tab = browser.new_context(proxy={"server": proxy.url, "bypass": "<-loopback>"}).new_page()
        tab.route(
            lambda url: not url.startswith(site.https), lambda route: route.abort()
        )  # saved pages' assets
        for name, path in pages.items():
            tab.goto(site.https + path)
            tab.screenshot(path=folder / f"{name}.png")


def main(data, screenshot_folder=None):
    root = scratch()
    for name in [*Path(data).resolve().iterdir(), Path(__file__).resolve().with_name("adult_pages")]:
        (root / name.name).symlink_to(name)
    with nginx(root) as site, figleaf(site) as proxy:
        fetch_all(proxy, site, root)
        if screenshot_folder:
            screenshots(proxy, site, root, Path(screenshot_folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
