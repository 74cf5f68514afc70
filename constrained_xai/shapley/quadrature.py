"""Shapley values as integrals.

Let each player join a coalition with chance ``t``, independently. A player's Shapley value is the integral
over ``t`` in [0, 1] of its expected marginal contribution (Owen, "Multilinear extensions of games", 1972).
With ``n`` players that is a polynomial of degree below ``n``, so Gauss-Legendre quadrature with
``ceil(n / 2)`` nodes is exact. Its weights are all positive, so nothing cancels however large ``n`` is.
"""

from functools import cache

import numpy as np


@cache
def nodes_and_weights(n_players: int) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes inside (0, 1), and weights, that integrate any polynomial of degree below ``n_players``.

    The arrays are shared between callers, who must not write to them.

    Examples
    --------
    >>> nodes, weights = nodes_and_weights(4)
    >>> round(float(weights @ nodes**3), 12)
    0.25
    """
    nodes, weights = np.polynomial.legendre.leggauss(max(1, (n_players + 1) // 2))
    return (nodes + 1) / 2, weights / 2
