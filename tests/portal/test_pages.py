from typing import get_args

import pytest

from proxy_addon.portal.languages import LANGUAGES, choose_language, phrases
from proxy_addon.portal.pages import block_page, error_page
from proxy_addon.records import Category

CATEGORIES = [category for category in get_args(Category.__value__) if category != "bypass"]


@pytest.mark.parametrize(
    ("header", "language"),
    [
        ("", "en"),
        ("pt-BR,pt;q=0.9,en;q=0.8", "pt"),
        ("sv, de;q=0.5, fr ; q=0.7", "fr"),
        ("ZH-Hant-TW", "zh"),
        ("ja;q=0", "en"),
        ("*, ../x, nl;q=high, ;;,", "en"),
    ],
)
def test_the_browsers_language_is_chosen(header, language):
    assert choose_language(header) == language


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_language_names_the_filter_and_the_category(language):
    said = phrases(language)
    assert said.keys() == phrases("en").keys()
    assert language == "en" or not set(said.values()) & set(phrases("en").values()) - {"Video"}
    for category in CATEGORIES:
        reply = block_page(category, "https://a.example/", language)
        assert (reply.status, reply.headers["Cache-Control"]) == (403, "no-store")
        page = reply.body.decode()
        assert f'<html lang="{language}">' in page
        assert said[category] in page
        assert said[f"{category}-why"] in page
        assert "Figleaf" in said["who"] and said["who"] in page


def test_no_part_of_the_address_is_repeated():
    page = block_page("adult-search", "https://rudeword.example/rudeword?q=rudeword", "en").body
    assert b"rudeword" not in page
    assert b'href="http://figleaf.internal/ask?page=' in page


def test_there_is_nothing_to_ask_for_at_bedtime():
    page = block_page("schedule", "https://a.example/", "en", detail="bedtime, 21:00 to 07:00").body
    assert b"21:00 to 07:00" in page
    assert b"/ask" not in page


@pytest.mark.parametrize(("problem", "status"), [("unreachable", 502), ("certificate", 502), ("login", 407)])
def test_error_pages_keep_text_as_text(problem, status):
    reply = error_page(problem, "<i>host", "de", "<i>detail")
    assert reply.status == status
    assert phrases("de")[problem] in reply.body.decode()
    assert reply.body.count(b"&lt;i&gt;") == 2
    assert ("Proxy-Authenticate" in reply.headers) is (status == 407)
