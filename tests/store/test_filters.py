import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from classifier.errors import FigleafError
from proxy_addon.store.filters import parse_client, parse_moment, parse_site, parse_span


@pytest.mark.parametrize(
    ("parse", "typed", "expected"),
    [
        (parse_span, "30m", 1800),
        (parse_span, " 1 Hour ", 3600),
        (parse_span, "1h30m", 5400),
        (parse_span, "15 minutes", 900),
        (parse_span, "1.5d", 129600),
        (parse_moment, "", None),
        (parse_moment, "2027-01-01T00:00Z", 1798761600),
        (parse_moment, "2027-01-31 16:30", time.mktime((2027, 1, 31, 16, 30, 0, 0, 0, -1))),
        (parse_client, "::ffff:192.168.1.2", "192.168.1.2"),
        (parse_client, "[FD00:0::1]", "fd00::1"),
        (parse_site, "https://WWW.A.example:8443/x", "a.example"),
    ],
)
def test_as_people_type_it(parse, typed, expected):
    assert parse(typed) == expected


@pytest.mark.parametrize(
    ("parse", "typed"),
    [
        (parse_span, "30"),
        (parse_span, "-5m"),
        (parse_span, "2 months"),
        (parse_moment, "31/01/2027"),
        (parse_client, "192.168.1.0/24"),
        (parse_client, "laptop"),
    ],
)
def test_a_refusal_quotes_the_input(parse, typed):
    with pytest.raises(FigleafError, match=typed):
        parse(typed)


@given(st.text("0123456789-:.T+ mhdZ") | st.text())
def test_any_text_gives_a_time_or_a_message(typed):
    with suppress(FigleafError):
        assert isinstance(parse_moment(typed), float | None)
