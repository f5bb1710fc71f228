import itertools

from hypothesis import strategies as st


def splits_of(data, most=8):
    """A strategy: `data` cut into pieces, often near its start, where the signatures are."""
    place = st.integers(0, min(len(data), 70)) | st.integers(0, len(data))
    edges = st.lists(place, max_size=most).map(lambda cuts: sorted({0, *cuts, len(data)}))
    return edges.map(lambda cuts: [data[start:end] for start, end in itertools.pairwise(cuts)])
