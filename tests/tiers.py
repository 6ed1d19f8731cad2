"""Which cases of a test wait for `-m slow` or `-m long`."""

import pytest


def tiered(cases, slow=(), long=()):
    """The cases as parameters, with a mark on those that `slow` or `long` lists."""
    return [
        pytest.param(case, marks=pytest.mark.long if case in long else [pytest.mark.slow] * (case in slow))
        for case in cases
    ]
