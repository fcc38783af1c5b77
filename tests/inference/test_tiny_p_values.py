"""P-values go on below 1e-308, as R's do."""

import numpy as np
from scipy import special

from lmpy.support.distributions import f_p_value, t_p_value


def test_t_and_f_follow_the_tail_to_the_smallest_numbers():
    t, df = np.array([80.0, 82.0, 83.0]), 550
    # The leading term of the incomplete beta function, which is good to about x / df here.
    x = df / (df + t**2)
    expected = df / 2 * np.log(x) - np.log(df / 2) - special.betaln(df / 2, 0.5) - np.log1p(-x) / 2
    np.testing.assert_allclose(np.log(t_p_value(t, df)), expected, atol=1e-3)
    np.testing.assert_allclose(np.log(f_p_value(t**2, 1, df)), expected, atol=1e-3)
