import numpy as np
import pytest

from classifier.training.plots import marginal


@pytest.mark.parametrize(
    ("view", "colour", "place"),
    [
        pytest.param("grey", (3, 3, 3), (0, 0), id="along grey, dark grey is central"),
        pytest.param("grey", (31, 0, 0), (0.79, 0), id="along grey, red is right"),
        pytest.param("green–magenta", (31, 31, 31), (0.84, 0), id="along green, white is right"),
        pytest.param("green–magenta", (31, 0, 0), (-0.28, 0.68), id="along green, red is up"),
    ],
)
def test_where_a_colour_lands(view, colour, place):
    likelihoods = np.zeros((32, 32, 32), np.float32)
    likelihoods[colour] = 1
    plane = marginal(likelihoods, view)
    y, x = np.array(np.unravel_index(plane.argmax(), plane.shape)) * 2 / len(plane) - 1
    assert (x, y) == pytest.approx(place, abs=0.02)
