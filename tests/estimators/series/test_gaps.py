import numpy as np
import pytest

from gatework.estimators.series.gaps import held, mean_and_scale


def test_a_gap_repeats_the_value_before_it():
    gappy = np.array([[np.nan, 1], [2, np.nan], [np.nan, np.nan], [3, 4]])
    assert held(gappy, np.array([9, 9])).tolist() == [[9, 1], [2, 1], [2, 1], [3, 4]]


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_scaling_holds_in_any_units(unit):
    mean, scale = mean_and_scale([unit * np.array([[1.0], [np.nan], [5.0]])])
    np.testing.assert_allclose([mean, scale], [[3 * unit], [2 * unit]])
