"""Each impossible figure breaks one rule. Ribbons are given directly, so that no other stage can hide it."""

import numpy as np
import pytest

from classifier.image.geometry.groups import find_groups
from classifier.image.geometry.segments import Ribbon

LIMB, TWO_LIMBS, ONE_LIMB, SPINE = "limb", "limb-limb girdle", "limb-segment girdle", "spine-thigh group"
ALL_SKIN = np.ones((300, 300), bool)


def bar(x1, y1, x2, y2, width=10):
    return Ribbon(complex(x1, y1), complex(x2, y2), width)


LEFT, RIGHT = bar(140, 150, 120, 200), bar(160, 150, 180, 200)
LEFT_SHIN, RIGHT_SHIN = bar(118, 208, 118, 260), bar(182, 208, 182, 260)
TRUNK = bar(150, 80, 150, 135, 21)


def kinds(segments, skin=ALL_SKIN, edges=~ALL_SKIN):
    return {group.kind for group in find_groups(segments, skin, edges)}


@pytest.mark.parametrize(
    ("segments", "expected"),
    [
        pytest.param([LEFT], set(), id="one segment"),
        pytest.param([LEFT, LEFT_SHIN], {LIMB}, id="leg"),
        pytest.param([LEFT, bar(110, 200, 80, 160)], {LIMB}, id="sharply bent leg"),
        pytest.param([LEFT, LEFT_SHIN, RIGHT], {LIMB, ONE_LIMB}, id="one shin hidden"),
        pytest.param([LEFT, LEFT_SHIN, RIGHT, RIGHT_SHIN], {LIMB, ONE_LIMB, TWO_LIMBS}, id="two legs"),
        pytest.param([TRUNK, LEFT, RIGHT], {SPINE}, id="trunk and thighs"),
    ],
)
def test_possible_figures(segments, expected):
    assert kinds(segments) == expected


@pytest.mark.parametrize(
    ("segments", "forbidden"),
    [
        pytest.param([LEFT, bar(118, 208, 118, 260, 22)], LIMB, id="shin twice as wide"),
        pytest.param([LEFT, bar(105, 245, 105, 290)], LIMB, id="shin adrift"),
        pytest.param([bar(50, 50, 50, 140), bar(62, 152, 152, 152)], LIMB, id="too long to reach the knee"),
        pytest.param([LEFT, LEFT_SHIN, bar(200, 150, 220, 200)], ONE_LIMB, id="pelvis too wide"),
        pytest.param([LEFT, LEFT_SHIN, bar(165, 150, 185, 200, 20)], ONE_LIMB, id="unequal thighs"),
        pytest.param([LEFT, LEFT_SHIN, RIGHT, bar(140, 170, 205, 180, 20)], ONE_LIMB, id="thigh run through"),
        pytest.param(
            [LEFT, RIGHT, bar(124, 206, 190, 285), bar(176, 206, 110, 285)], TWO_LIMBS, id="shins cross"
        ),
        pytest.param(
            [bar(140, 150, 140, 240), bar(142, 243, 200, 243), bar(160, 150, 160, 60)],
            ONE_LIMB,
            id="one thigh up and one down",
        ),
        pytest.param([bar(150, 80, 150, 135, 10), LEFT, RIGHT], SPINE, id="trunk too thin"),
        pytest.param([bar(150, 80, 150, 135, 40), LEFT, RIGHT], SPINE, id="trunk too wide"),
        pytest.param([bar(150, 20, 150, 75, 21), LEFT, RIGHT], SPINE, id="trunk adrift"),
        pytest.param([bar(70, 145, 125, 145, 21), LEFT, RIGHT], SPINE, id="trunk along the pelvis"),
        pytest.param([bar(150, 165, 150, 260, 16), LEFT, RIGHT], SPINE, id="trunk between the thighs"),
    ],
)
def test_impossible_figures(segments, forbidden):
    assert forbidden not in kinds(segments)


@pytest.mark.parametrize(("rows", "expected"), [([203], {LIMB}), ([201, 204, 207], set())])
def test_a_joint_may_cross_a_crease_but_not_many_edges(rows, expected):
    edges = ~ALL_SKIN
    edges[rows] = True
    assert kinds([LEFT, LEFT_SHIN], edges=edges) == expected


def test_a_pelvis_lies_on_skin():
    skin = ALL_SKIN.copy()
    skin[:, 145:156] = False
    assert kinds([LEFT, LEFT_SHIN, RIGHT, RIGHT_SHIN], skin) == {LIMB}
