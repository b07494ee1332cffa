from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.recall.vectors import NO_VECTORS

ARRIVALS = st.integers(0, 12)
ADDITIONS = st.dictionaries(ARRIVALS, st.binary(min_size=3, max_size=3))


@settings(derandomize=True, deadline=None)
@given(st.lists(ADDITIONS | st.lists(ARRIVALS), max_size=8))
def test_vectors_hold_what_a_dictionary_would_and_leave_earlier_versions_alone(changes):
    versions = [(NO_VECTORS, {})]
    for change in changes:
        vectors, expected = versions[-1]
        if isinstance(change, dict):
            versions.append((vectors.plus(change), expected | change))
        else:
            kept = {arrival: row for arrival, row in expected.items() if arrival not in change}
            versions.append((vectors.without(change), kept))
    for vectors, expected in versions:
        assert list(vectors.items()) == sorted(expected.items())
        assert [arrival for arrival in range(13) if arrival in vectors] == sorted(expected)
