from pathlib import Path

import pytest

from classifier.training.saved_pages import SavedPages

ROOT = Path("adult")


@pytest.mark.parametrize(
    ("pages", "picture", "owner"),
    [
        pytest.param(["a.html"], "x.jpg", "a.html", id="beside the only page"),
        pytest.param(["a.html", "b.html"], "x.jpg", None, id="beside two pages"),
        pytest.param(["a.html", "b.HTM"], "b.jpg", "b.HTM", id="named after a page"),
        pytest.param(["a.html", "b.html"], "b_files/x.jpg", "b.html", id="saved by a browser"),
        pytest.param(["a.html", "b.c.html"], "b.c-Dateien/x.jpg", "b.c.html", id="saved by a German browser"),
        pytest.param(["a.html", "a_files/ad.html"], "a_files/ad_files/x.jpg", "a.html", id="in a frame"),
        pytest.param(["a/index.html", "b/index.html"], "b/img/x.jpg", "b/index.html", id="a folder a page"),
        pytest.param(["a.html"], "photos/x.jpg", None, id="below a stray page"),
        pytest.param([], "x.jpg", None, id="no page"),
    ],
)
def test_whose_picture(pages, picture, owner):
    saved = SavedPages(ROOT, [ROOT / page for page in pages])
    assert saved.page_of(ROOT / picture) == (owner and ROOT / owner)


@pytest.mark.parametrize(
    "address", ["img/é 1.jpg", "./img/%C3%A9%201.jpg?v=2", "../adult/img/&eacute; 1.jpg"]
)
def test_a_page_claims_what_it_shows(address):
    saved = SavedPages(ROOT, [ROOT / "a.html", ROOT / "b.html"])
    saved.note_pictures(ROOT / "b.html", f'<meta charset=utf-8><img src><IMG SRC="{address}">'.encode())
    assert saved.page_of(ROOT / "img/é 1.jpg") == ROOT / "b.html"
