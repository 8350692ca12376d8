import numpy as np
from hypothesis import given, strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from evalkit.suite.expectations.calls import largest_matching


@given(st.lists(st.lists(st.booleans(), min_size=7, max_size=7), min_size=1, max_size=8))
def test_it_pairs_as_many_as_scipy_does(allowed):
    pairs = largest_matching([np.flatnonzero(row).tolist() for row in allowed])
    assert len(pairs) == (maximum_bipartite_matching(csr_array(np.array(allowed))) >= 0).sum()
    assert len(set(pairs.values())) == len(pairs)
    assert all(allowed[seeker][candidate] for seeker, candidate in pairs.items())
