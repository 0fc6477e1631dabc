"""A four-mode interferometer used as a cloner, with each qubit a photon in one of two modes.

The signal (|0⟩ + e^{iη}|1⟩)/√2 enters modes 0 and 1, and the ancilla mode 2. A pair counts when one
photon leaves by modes 0 and 1, as clone 1, and the other by modes 2 and 3, as clone 2. Outcomes are
those of `qse_gym.physics.cloner`: par-par, par-perp, perp-par, perp-perp.
"""

import numpy as np

from qse_gym.compiled import compiled

N_MODES = 4
# The four BB84 states. A chance holds no harmonic of η above the third, so its mean over these is
# its mean over all η.
_TURNS = (1 + 0j, 1j, -1 + 0j, -1j)


@compiled(fastmath={"contract"})
def coincidences(unitaries: np.ndarray, visibility: float) -> np.ndarray:
    """[B, 4] chances of the outcomes for a pair with a random η, behind `unitaries[B, 4, 4]`."""
    out, signal = np.zeros((len(unitaries), 4)), np.empty(N_MODES, np.complex128)
    for b, u in enumerate(unitaries):
        for turn in _TURNS:
            for mode in range(N_MODES):
                signal[mode] = u[mode, 0] + turn * u[mode, 1]
            for outcome in range(4):
                # The analysers' second weights.
                first = turn.conjugate() * (1 - 2 * (outcome >> 1))
                second = turn.conjugate() * (1 - 2 * (outcome & 1))
                through = (signal[0] + first * signal[1]) * (u[2, 2] + second * u[3, 2])
                crossed = (signal[2] + second * signal[3]) * (u[0, 2] + first * u[1, 2])
                apart = through.real**2 + through.imag**2 + crossed.real**2 + crossed.imag**2
                interference = 2 * (through * crossed.conjugate()).real
                out[b, outcome] += (apart + visibility * interference) / (8 * len(_TURNS))
    return out


def pooled_fidelities(chances: np.ndarray) -> np.ndarray:
    """[..., 2]: each clone's share of parallel outcomes, and ½ where no pair gets through."""
    parallel = chances[..., :1] + chances[..., 1:3]
    return (parallel + 1e-15) / (chances.sum(axis=-1, keepdims=True) + 2e-15)
