"""An apparatus that runs a user's preparation, and then a measuring circuit at any angles.

An order's setting is `[prepared, *angles]`. With `prepared` = 0 the preparation is left out, which
calibrates the readout. Counts are 2^n tallies, or past `DENSE_QUBITS` a dict of bitstrings.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from qse_gym import checks
from qse_gym.circuits.preparation import Preparation
from qse_gym.devices.circuit_runner import DENSE_QUBITS, CircuitApparatus
from qse_gym.devices.circuit_simulator import SimulatorApparatus
from qse_gym.errors import InputError
from qse_gym.physics.gates import Circuit
from qse_gym.physics.noise import Noise, is_aer_model

if TYPE_CHECKING:
    from qiskit import QuantumCircuit


def open_apparatus(
    preparation: Preparation | None,
    measuring: Circuit | QuantumCircuit,
    sampler: Any = None,
    noise: Any = None,
    physical_qubits: Sequence[int] | None = None,
    seed: int = 0,
    budget: int | None = None,
) -> CircuitApparatus:
    """The apparatus that these arguments describe. Nothing is sent before its `run`.

    Args:
        preparation: From `read_preparation`. With None, `measuring` starts from |0...0>.
        measuring: A circuit on the estimated qubits, without measurements.
        sampler: "aer", a `SamplerV2` or a `BackendV2`. By default the built-in simulator runs what
            it can, and Aer the rest: dynamic circuits, wide ones, and Aer's noise models.
        noise: Rates, or an Aer `NoiseModel`.
        physical_qubits: The device's qubit for each of the circuit's. By default a native circuit
            stays where it is, and any other goes where the calibration shows the least error.
        seed: Of simulated shots.
        budget: The most shots that the log may come to hold. By default, those that are ordered.
    """
    n = measuring.n_qubits if isinstance(measuring, Circuit) else measuring.num_qubits
    if preparation is None:
        from qiskit import QuantumCircuit

        preparation = Preparation.plain(QuantumCircuit(n), n)
    if n != preparation.n_qubits:
        raise InputError(f"{preparation.n_qubits} qubits are prepared, and {n} are measured.")
    model = noise if is_aer_model(noise) else None
    rates, seed = Noise.of(noise if model is None else None), checks.whole("seed", seed, 0)
    fits = n <= DENSE_QUBITS and len(preparation.wires) <= checks.MAX_QUBITS
    if sampler is None and model is None:
        if physical_qubits is not None:
            raise InputError("physical_qubits needs a device: give sampler= too.")
        if fits and not preparation.dynamic:
            return SimulatorApparatus(preparation, measuring, rates, seed, budget)
    from qse_gym.devices.circuit_service import ServiceApparatus
    from qse_gym.devices.sampler import open_service

    service = open_service(sampler, model, len(preparation.wires))
    return ServiceApparatus(preparation, measuring, service, physical_qubits, rates, seed, budget)
