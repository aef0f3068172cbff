"""The sentence that the scoring package traces through its arrays has the values shown."""

import doctest

from agreebase.ingest import scoring

from support.causal import load


def test_the_trace_is_true():
    failed, attempted = doctest.testmod(scoring, extraglobs={"backend": load("french-small")})
    assert attempted > 20
    assert not failed
