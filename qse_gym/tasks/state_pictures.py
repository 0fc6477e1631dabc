"""How an estimate stands to a hidden state, for a person."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from qse_gym.backends.mps import MatrixProductState
from qse_gym.physics import rotations, states

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEGEND: dict = {"loc": "upper center", "fontsize": "small", "columnspacing": 1, "frameon": False}


def draw_bloch_vectors(axes: Axes, rotated: np.ndarray) -> None:
    """Those of the state after the circuit. An entangled state's own are all zero."""
    vectors = states.bloch_vectors(rotated)
    qubits = np.arange(len(vectors))
    for axis, name in enumerate("XYZ"):
        axes.bar(qubits + (axis - 1) / 4, vectors[:, axis], 1 / 4, label=f"⟨{name}⟩")
    axes.axhline(0, color="gray", linewidth=0.5)
    axes.axhline(1, color="C2", linestyle=":", label="goal of ⟨Z⟩")
    axes.set(title="Bloch vectors after the circuit", xlabel="qubit", ylim=(-1.05, 1.4))
    axes.set(xticks=qubits[:: 1 + len(qubits) // 13], yticks=[-1, -0.5, 0, 0.5, 1])
    axes.legend(ncols=4, **_LEGEND)


def draw_turns(axes: Axes, turns: np.ndarray, nominal: MatrixProductState) -> None:
    """The rotations `turns[n, 4]`, less their part that leaves `nominal` as it is."""
    directions = nominal.directions[1]
    vectors = (directions @ rotations.vectors(turns).ravel() @ directions).reshape(-1, 3)
    for axis, name in enumerate("XYZ"):
        axes.plot(vectors[:, axis], ".", markersize=4, label=f"about {name}")
    reach = 1.4 * max(abs(vectors).max(), 1e-3)
    axes.axhline(0, color="gray", linewidth=0.5)
    axes.set(title="Rotation left to undo", xlabel="qubit", ylabel="radians", ylim=(-reach, reach))
    axes.legend(ncols=3, handletextpad=0, **_LEGEND)
