"""Adaptive maximum likelihood for states."""

import math
from dataclasses import dataclass

import numpy as np

from qse_agents.tomography import design, fit, model_check
from qse_agents.tomography.ansatz import Ansatz, ansatz_of
from qse_agents.tomography.likelihood import Model, Tallies
from qse_gym import checks
from qse_gym.envs.lab import Lab
from qse_gym.errors import InputError

_LOST = 0.15  # With more white noise than this, the fit may be explaining away a wrong state.
_BASES = 8  # The least probes of a round under bitstring readout.


@dataclass(frozen=True)
class MLE:
    """Measure in growing rounds, and after each fit a state and white noise to all the data.

    Any probe of a pure state carries the same Fisher information, along the line from the state to
    the probe. So where the ansatz reaches every state, random probes meet the physical limit. Where
    it reaches a family, only the information along the family counts: the probes then lie on a ring
    around the estimate, which shrinks as the estimate improves, and only the angles are fitted.
    """

    growth: float = 1.5  # Each round multiplies the shots used by this.
    ring: float = 0.04  # The least infidelity between the estimate and a probe of its ring.
    fit_noise: bool = True  # Fit depolarising noise too, and other noise if the data reject that.

    def __post_init__(self) -> None:
        checks.real("growth", self.growth, 1.05, 100)
        checks.real("ring", self.ring, 1e-6, 0.5)
        if not isinstance(self.fit_noise, bool):
            raise InputError(f"fit_noise must be true or false, got {self.fit_noise!r}.")

    def run(self, lab: Lab, rng: np.random.Generator) -> None:
        ansatz = ansatz_of(lab, "mle")
        tallies = Tallies(ansatz, lab.brief.model.readout)
        k, budget = ansatz.n_parameters, lab.shots_left
        first = max(k * k if tallies.binary else 4 * k, 16, budget // 10**4)
        rounds = list(design.growing_rounds(budget, first, self.growth)) if budget else []
        least = 2 * k if tallies.binary else _BASES
        spread = design.random_probes(k, tallies.binary) if ansatz.universal else 0
        plan = [design.shared(s, max(least, math.ceil(spread * s / budget))) for s in rounds]
        checks.require_memory(
            (40 if tallies.binary else 120) * sum(map(len, plan)) * ansatz.dimension,
            f"mle on {ansatz.n_qubits} qubits",
        )
        (self._any_state if ansatz.universal else self._family)(lab, tallies, plan, rng)

    def _any_state(
        self, lab: Lab, tallies: Tallies, plan: list[np.ndarray], rng: np.random.Generator
    ) -> None:
        ansatz = tallies.ansatz
        angles, model = ansatz.random(1, rng)[0], None
        for shots in plan:
            probes = ansatz.random(len(shots), rng)
            tallies.add(probes, lab.sample(probes, shots).counts)
            least = tallies.least_infidelity(ansatz.n_parameters)
            fits = [] if model is None else [self._refined(lab, tallies, model)]
            if model is None or least > 0.02 or model.white > _LOST or not lab.shots_left:
                start = fit.random_state(ansatz.dimension, rng)
                fits.append(fit.from_afar(tallies, start, fit_noise=self.fit_noise))
            model = fit.likeliest(fits)
            if self.fit_noise and not lab.shots_left and model_check.check(tallies, model).rejected:
                model = model_check.enlarged(tallies, model, rng)
            slack = (1e-3 if lab.shots_left else 1e-6) * min(least, 1)
            angles = ansatz.compile(model_check.spectrum(model)[1][0], angles, slack, rng)
            lab.submit(angles)

    def _family(
        self, lab: Lab, tallies: Tallies, plan: list[np.ndarray], rng: np.random.Generator
    ) -> None:
        ansatz, angles = tallies.ansatz, lab.estimate
        model, radius, lost = _member(ansatz, angles), 0.5, True
        for shots in plan:
            probes = angles + _ring(ansatz.strides(angles, radius**0.5), rng)
            probes = np.resize(probes, (len(shots), ansatz.n_angles))
            counts = lab.sample(probes, shots).counts
            tallies.add(probes, counts)
            fits = [self._refined(lab, tallies, model)]
            if lost:
                for start in probes[np.argmax(counts[:, 0] / shots)], ansatz.random(1, rng)[0]:
                    member = _member(ansatz, start)
                    fits.append(fit.from_afar(tallies, member, fit_noise=self.fit_noise))
            model = fit.likeliest(fits)
            assert model.angles is not None
            lab.submit(angles := model.angles)
            lost = model.white > _LOST or counts[:, 0].sum() < 0.25 * shots.sum()
            # The ring stays well outside the estimate's error, and above the floor of the noise.
            error = tallies.least_infidelity(ansatz.n_parameters)
            radius = min(0.5, max(self.ring, 16 * error, model.white**0.5, lost))
            radius = radius if tallies.binary else 0.5

    def _refined(self, lab: Lab, tallies: Tallies, model: Model) -> Model:
        rough = 0.2 if lab.shots_left else 0.02
        return fit.refine(tallies, model, fit_noise=self.fit_noise, rough=rough)


def _member(ansatz: Ansatz, angles: np.ndarray) -> Model:
    return Model(ansatz.simulator.probes(angles[None]), angles=angles)


def _ring(strides: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[2k, P]: the strides in a random orthonormal frame, then their opposites."""
    rotated = np.linalg.qr(rng.normal(size=(len(strides),) * 2))[0] @ strides
    return np.concatenate([rotated, -rotated])
