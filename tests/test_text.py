import math

import pytest

from rollscope.text import readable


@pytest.mark.parametrize(
    ("value", "digits", "text"),
    [
        (471.23, 4, "471.2"),
        (344_064, 3, "344k"),
        (999_999, 3, "1M"),
        (3e-4, 4, "3e-4"),
        (-0.0, 4, "0"),
        (1.7976931348623157e308, 4, "1.798e308"),
        (-math.inf, 4, "-∞"),
    ],
)
def test_numbers_are_short(value, digits, text):
    assert readable(value, digits) == text
