"""`estimate`: tomography of a user's own state, on the simulator or through a Qiskit sampler."""

from collections.abc import Callable
from typing import Any

from qse_agents import storage
from qse_agents.tomography.result import Estimate
from qse_agents.tomography.rounds import Tomography, measuring_circuit
from qse_gym import checks
from qse_gym.circuits.targets import read_preparation
from qse_gym.devices.circuit_apparatus import open_apparatus


def estimate(
    target: Any,
    shots: int = 100_000,
    readout: str = "bitstring",
    sampler: Any = None,
    seed: int = 0,
    *,
    noise: Any = None,
    depth: int = 0,
    circuits: int | None = None,
    log: storage.PathLike | None = None,
    progress: Callable[[int], object] | None = None,
) -> Estimate:
    """Estimate the state that `target` gives on a device, from counts alone.

    Args:
        target: A QuantumCircuit, a Statevector, amplitudes, or an OpenQASM, QPY or .npy file.
        shots: The budget, calibration included.
        readout: "bitstring", or "counts" to keep only whether all qubits read 0.
        sampler: A Qiskit SamplerV2 or "aer". By default the built-in simulator runs the circuits.
        seed: Picks the circuits and the simulated shots.
        noise: Rates such as {"depolarising": 0.01, "readout": 0.02}, or an Aer NoiseModel.
        depth: CX chains in each measuring circuit. Their noise counts against the state.
        circuits: The most circuits to run.
        log: A file that is written after each job. If it exists, the estimate carries on from it.
        progress: Called with the shots of each finished job.
    """
    preparation = read_preparation(target)
    n, shots = preparation.n_qubits, checks.shot_count(shots)
    measuring = measuring_circuit(n, depth)
    apparatus = open_apparatus(preparation, measuring, sampler, noise, None, seed, shots)
    with Tomography(
        n,
        shots,
        readout=readout,
        depth=depth,
        seed=seed,
        circuits=circuits,
        target=preparation,
        calibrate=not apparatus.ideal_readout,
        log=log,
        source=apparatus.identity,
    ) as tomography:
        tomography.run(apparatus, progress)
        return tomography.result()
