"""How large a step the steepest direction allows, as the scores of mirrored probes show it."""

import numpy as np

_SAFE = 2.5  # A rate that is stable even where one direction holds a third of the curvature.
_MARGIN = 0.9  # Of the limit √2.
_WEIGHT = 0.02  # Of one generation. With one run a probe, its covariance is mostly shot noise.


class Stiffness:
    """A running covariance c of the normalised scores within pairs of probes centre ± σ·ε.

    Both probes of a pair feel the same curvature H, so c is about σ⁴·tr(H²)/2. A step η·σ²·gradient
    multiplies an error by 1 - η·σ²·λ along an eigenvalue λ of H, and is thus stable for η < √(2/c).
    On a GHZ state the common phase is n times as stiff as any other direction.
    """

    def __init__(self) -> None:
        self.covariance = (_MARGIN / _SAFE) ** 2

    def stable_rate(self, weights: np.ndarray) -> float:
        """The largest η, once a generation's normalised scores `weights` are taken in."""
        shared = 2 * float(weights[::2] @ weights[1::2]) / len(weights)
        self.covariance += _WEIGHT * (shared - self.covariance)
        return max(_SAFE, _MARGIN / max(self.covariance, 1e-12) ** 0.5)
