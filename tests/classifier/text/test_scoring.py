import pytest

from tests.support.texts import ADULT, FILLER, blocked, default_classifier, page, samples, scored

ADULT_PAGES, HARMLESS_PAGES = samples("adult"), samples("harmless")
PASTED_WORDS = " symptoms treatment diagnosis cancer therapy research sex education police court patients"
PASTED_PROSE = (
    "The symptoms of this disease vary, so patients should see a physician for a diagnosis. Researchers say "
    "that treatment at a clinic helps, and a therapist can give advice about anxiety. "
)
RTA = "RTA-5042-1996-1400-1577-RTA"


@pytest.mark.parametrize("name", ADULT_PAGES)
def test_adult_page_is_blocked_even_with_context_words_pasted_in(name):
    title, text = ADULT_PAGES[name]
    assert blocked(page(title, text))
    assert blocked(page(title, text + PASTED_WORDS))


@pytest.mark.parametrize("name", HARMLESS_PAGES)
def test_harmless_page_with_adult_words_passes(name):
    assert not blocked(page(*HARMLESS_PAGES[name]))


@pytest.mark.parametrize("padding", [FILLER, PASTED_PROSE], ids=["neutral", "medical"])
@pytest.mark.parametrize("name", ["en-tube", "es-tube", "ja-tube", "zh-tube"])
def test_listing_is_found_amid_long_padding(name, padding):
    assert blocked(page("Notes", padding * 300 + " ".join(ADULT_PAGES[name]) + padding * 300))


@pytest.mark.parametrize("layout", ["{gate} {prose}", "{prose} {gate}"], ids=["after", "before"])
def test_medical_prose_pasted_beside_an_age_gate_does_not_clear_it(layout):
    gate = (
        "Warning: this website contains sexually explicit material and is for adults only. You must be 18 "
        "or older to view pornographic content here. By going on you confirm that you wish to see all this."
    )
    assert blocked(page("Warning", layout.format(gate=gate, prose=PASTED_PROSE * 10)))


def test_long_article_passes_though_the_same_words_side_by_side_do_not():
    words = ["porn", "dildo", "threesome", "blowjob", "hentai", "sex toys", "pornstar", "bdsm"]
    assert blocked(page("Notes", ", ".join(words)))
    assert not blocked(page("Notes", (FILLER * 25).join(f"{word}. " for word in words)))


def test_one_word_repeated_never_blocks():
    assert 0 < scored("dildo " * 500).score < 50


def test_words_with_innocent_uses_score_nothing_alone():
    assert scored("penis vagina anal sex orgasm lesbian teen amateur mature nipples").score == 0


def test_position_adds_weight():
    def score(markup):
        return scored(f"{markup}<p>{FILLER}").score

    assert score("<title>milf hentai</title>") > score("<h1>milf hentai</h1>") > score("<p>milf hentai")
    assert score("<a href=/>milf hentai</a>") == score("<h1>milf hentai</h1>")


def test_address_counts_but_not_its_query():
    assert blocked("<p>Loading", url="https://example.com/free-porn/milf%20videos/hentai")
    assert not blocked("<p>Loading", url="https://example.com/?from=free-porn-milf-videos-hentai")


def test_strictness_moves_only_the_threshold():
    score = scored(page(*ADULT_PAGES["en-age-gate"]))
    verdicts = [score.verdict(level) for level in ("lenient", "standard", "strict")]
    assert [verdict.flagged for verdict in verdicts] == [False, True, True]
    assert [verdict.measures[0].threshold for verdict in verdicts] == [80, 50, 30]


@pytest.mark.parametrize("text", [ADULT, HARMLESS_PAGES["en-counselling"][1]], ids=["adult", "context"])
def test_terms_add_up_to_the_score(text):
    verdict = scored(text).verdict("standard")
    assert verdict.score > 0
    assert sum(verdict.terms.values()) == pytest.approx(verdict.score, abs=0.5)


def test_nothing_carries_over_to_the_next_body():
    assert blocked(ADULT)
    assert scored("ok").score == 0


@pytest.mark.parametrize(
    ("markup", "rating", "expected"),
    [
        pytest.param(f'<meta name="RATING" content="{RTA}">', None, True, id="RTA tag"),
        pytest.param('<meta name="rating" content="Adult">', None, True, id="adult tag"),
        pytest.param("", RTA, True, id="RTA header"),
        pytest.param("", "adult", True, id="adult header"),
        pytest.param(
            "<a>18 U.S.C. 2257 Record-Keeping Requirements Compliance Statement</a>", None, True, id="2257"
        ),
        pytest.param("All models on this site were 18 years or older.", None, True, id="models' ages"),
        pytest.param('<meta name="rating" content="general">', None, False, id="general"),
        pytest.param('<meta name="rating" content="young adult">', None, False, id="young adult"),
        pytest.param(f'<meta name="description" content="About {RTA}">', None, False, id="described"),
        pytest.param(f'<code>&lt;meta name="rating" content="{RTA}"&gt;</code>', None, False, id="quoted"),
    ],
)
def test_self_labels(markup, rating, expected):
    assert blocked(f"{markup}<p>{FILLER * 40}", rating=rating) is expected


@pytest.mark.parametrize(
    "query",
    [
        "porn",
        "P0RN",
        "xvideos.com",
        "sex videos",
        "nude girls",
        "topless",
        "how to watch porn",
        "free porn videos help",
        "milf therapy",
        "videos de sexo",
        "femmes nues",
        "nackte frauen",
        "голые девушки",
        "sikiş",
        "エロ動画",
        "色情视频",
    ],
)
def test_adult_search_is_stopped(query):
    assert default_classifier().score_query(query).verdict("standard").flagged


@pytest.mark.parametrize(
    "query",
    [
        "",
        "breast cancer symptoms",
        "sex education videos",
        "is masturbation normal",
        "am i gay",
        "lesbian dating advice",
        "sexual abuse helpline",
        "someone leaked my nudes what do i do",
        "porn addiction",
        "how to block porn videos",
        "can you get hiv from a blowjob",
        "why do my boobs hurt",
        "blue tits",
        "free adult colouring pages",
        "nude lipstick",
        "cáncer de mama síntomas",
        "половое воспитание видео",
        "性教育 動画",
        "特色情侣餐厅",
    ],
)
def test_search_for_health_help_or_homework_passes(query):
    assert not default_classifier().score_query(query).verdict("standard").flagged
