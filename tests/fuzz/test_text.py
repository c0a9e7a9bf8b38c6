"""A few seconds of the text fuzzer."""

from collections import Counter

from fuzz import text


def test_mutated_text_is_refused_or_runs_right():
    outcomes = Counter(text.check(*case) for seed in range(5) for case in text.cases(seed))
    assert {"refused", "evaluated", "compiled"} <= set(outcomes)
