"""However a body is cut into pieces, the verdict is the same."""

import gzip

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.chunks import splits_of
from tests.support.pages import ADULT_PAGE, CLEAN_PAGE, data_uri, page
from tests.support.pictures import flagged_picture, harmless_picture

FLAGGED = flagged_picture(6)
EMBEDDING = page(extra=f'<img src="{data_uri(FLAGGED)}">').encode()
BODIES = {
    "adult page": (ADULT_PAGE.encode(), {}),
    "clean page": (CLEAN_PAGE.encode(), {}),
    "compressed adult page": (gzip.compress(ADULT_PAGE.encode()), {"content-encoding": "gzip"}),
    "flagged picture": (FLAGGED, {}),
    "flagged WebP": (flagged_picture(6, format="WEBP"), {}),
    "harmless picture": (harmless_picture(6), {}),
    "embedded picture": (EMBEDDING, {}),
}
reusing_the_client = settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])


def paced(pieces):
    return [step for piece in pieces for step in (piece, 0.004)]


@pytest.mark.parametrize("name", BODIES)
@reusing_the_client
@given(data=st.data())
def test_any_split_within_the_hold_gives_the_same_response(client, origin, name, data):
    body, headers = BODIES[name]
    url = origin.add(body, None, headers=headers, path=f"/chunked/{name.replace(' ', '-')}")
    whole = client.get(url)
    origin.add(paced(data.draw(splits_of(body))), None, headers=headers, path="/" + url.split("/", 3)[3])
    split = client.get(url)
    assert split.status_code == whole.status_code
    assert split.status_code == 403 or split.content == whole.content  # each block page has its own nonce


@reusing_the_client
@given(splits_of(b"data: " + data_uri(FLAGGED).encode() + b"\n\n"))
def test_no_split_of_an_event_stream_releases_part_of_a_picture(client, origin, pieces):
    received = client.get(origin.add(paced(pieces), "text/event-stream")).text
    assert received.startswith("data: data:image/jpeg;base64,")
    assert data_uri(FLAGGED)[900:950] not in received
