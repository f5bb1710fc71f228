import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from classifier.errors import FigleafError
from classifier.image.geometry.detector import CONFIGURATIONS, THRESHOLD, configuration_for, find_figure
from tests.support.figures import BODY, LEGS, PELVIS, SKIN, THIGHS, TRUNK, busy_pictures, draw


def flagged_by(picture):
    return "".join(name for name in CONFIGURATIONS if find_figure(picture, name).flagged)


def centred(bars, down, zoom):
    return draw([((a[0], a[1] + down), (b[0], b[1] + down), width) for a, b, width in bars], zoom=zoom)


@pytest.mark.parametrize("tone", [(250, 222, 200), SKIN, (136, 88, 60), (62, 40, 30)])
@pytest.mark.parametrize(
    ("turn", "size"), [(0, (128, 192)), (12, (128, 192)), (90, (192, 128)), (200, (128, 192))]
)
def test_a_figure_is_found_in_any_tone_and_direction(tone, turn, size):
    assert find_figure(draw(BODY, tone=tone, turn=turn, size=size)).flagged


@pytest.mark.parametrize(
    ("picture", "expected"),
    [
        pytest.param(draw(BODY), "ABCDEFGH", id="whole figure"),
        pytest.param(draw(BODY, size=(640, 960), zoom=5), "ABCDEFGH", id="large"),
        pytest.param(draw(BODY, size=(64, 96), zoom=0.5), "ABCDEFGH", id="thumbnail"),
        pytest.param(centred(LEGS, -40, 1.4), "ABCEFGH", id="legs"),
        pytest.param(centred(TRUNK + PELVIS + THIGHS, 20, 1.2), "DEFGH", id="trunk and thighs"),
        pytest.param(draw([((30, 10), (90, 96), 40), ((90, 96), (30, 182), 40)]), "GH", id="one limb"),
        pytest.param(draw(BODY, zoom=0.7), "", id="under 30% skin"),
        pytest.param(draw(BODY, tone=(60, 170, 90)), "", id="green figure"),
    ],
)
def test_configurations(picture, expected):
    assert flagged_by(picture) == expected


@pytest.mark.parametrize(
    "bars",
    [
        pytest.param([((64, 96), (64, 96), 110)], id="ball"),
        pytest.param([((64, 30), (64, 160), 60)], id="trunk alone"),
        pytest.param([((x, 30), (x, 160), 24) for x in (22, 64, 106)], id="fence"),
        pytest.param([((15, 15), (113, 177), 26), ((113, 15), (15, 177), 26)], id="crossed limbs"),
        pytest.param(
            [((64, 30), (64, 90), 56), ((50, 110), (25, 170), 10), ((78, 110), (103, 170), 10)],
            id="barrel on sticks",
        ),
        pytest.param(
            [((64, 20), (64, 70), 44), ((40, 120), (25, 180), 24), ((88, 120), (103, 180), 24)],
            id="parts not joined",
        ),
    ],
)
def test_skin_in_the_wrong_shape_is_not_a_figure(bars):
    reading = find_figure(draw(bars))
    assert reading.skin_fraction >= 0.3
    assert not reading.flagged
    assert reading.score < THRESHOLD
    assert reading.reasons == ()


def test_a_reading_says_what_was_found_and_where():
    reading = find_figure(centred(LEGS, -40, 1.4), "A")
    assert reading.reasons == (f"skin covers {reading.skin_fraction:.0%} and forms 1 limb-limb girdle",)
    outline = dict(reading.outlines)["limb-limb girdle"]
    assert outline.min(axis=0) == pytest.approx((0.03, 0.12), abs=0.08)
    assert outline.max(axis=0) == pytest.approx((0.97, 0.88), abs=0.08)


@pytest.mark.parametrize("picture", [pytest.param(picture, id=name) for name, picture in busy_pictures()])
def test_busy_pictures_get_one_steady_answer(picture):
    first, second = find_figure(picture), find_figure(picture)
    assert first.skin_fraction >= 0.3
    assert first.score == second.score
    assert first.flagged == (first.score >= THRESHOLD)


@given(st.integers(1, 400), st.integers(1, 400), st.integers(0, 1000))
def test_any_size(height, width, seed):
    shade = np.random.default_rng(seed).choice([0, 1, 1], (height // 9 + 1, width // 9 + 1, 1))
    picture = (shade * SKIN).astype(np.uint8).repeat(9, 0).repeat(9, 1)[:height, :width]
    reading = find_figure(picture)
    assert 0 <= reading.score <= 1
    assert all(((outline >= 0) & (outline <= 1)).all() for _, outline in reading.outlines)


def test_stricter_levels_accept_simpler_groups():
    pictures = (
        centred(TRUNK + PELVIS + THIGHS, 20, 1.2),
        draw([((30, 10), (90, 96), 40), ((90, 96), (30, 182), 40)]),
    )
    levels = map(configuration_for, ("lenient", "standard", "strict"))
    assert [sum(find_figure(each, level).flagged for each in pictures) for level in levels] == [0, 1, 2]


@pytest.mark.parametrize(
    ("shape", "configuration", "cause"), [((0, 5, 3), "F", "no pixels"), ((5, 5, 3), "Z", "A to H")]
)
def test_bad_input_names_the_cause(shape, configuration, cause):
    with pytest.raises(FigleafError, match=cause):
        find_figure(np.zeros(shape, np.uint8), configuration)
