"""The cloner, permanents and mesh distributions, beside Perceval and The Walrus."""

from collections.abc import Callable, Iterator

import exqalibur
import numpy as np
import perceval as pcvl
import thewalrus
from scipy.stats import unitary_group

from benchmarks.timing import Row, seconds
from qse_gym import cloner_coincidences
from qse_gym.physics.optics import output_distribution
from qse_gym.physics.permanent import permanent

PERMANENTS = {"Perceval": exqalibur.permanent_cx, "The Walrus": thewalrus.perm}


def slos(unitary: np.ndarray, inputs: list[int]) -> float:
    """Seconds for Perceval's SLOS backend to give a distribution, its unitary ready."""
    backend = pcvl.BackendFactory.get_backend("SLOS")
    circuit, state = pcvl.Unitary(pcvl.Matrix(unitary)), pcvl.BasicState(inputs)

    def call() -> object:
        backend.set_circuit(circuit)
        backend.set_input_state(state)
        return backend.all_prob()

    return seconds(call)


def slos_core(unitary: np.ndarray, inputs: list[int]) -> float:
    """The same for the C++ object inside that backend, called directly."""
    core = exqalibur.SLOS_V3()
    core.set_unitary(unitary)
    core.set_input_state(pcvl.BasicState(inputs))
    return seconds(lambda: (core.set_unitary(unitary), core.all_probabilities()))


def each(function: Callable[[np.ndarray], object], matrices: np.ndarray) -> float:
    listed = list(matrices)
    return seconds(lambda: [function(matrix) for matrix in listed]) / len(listed)


def cloner(rng: np.random.Generator) -> Iterator[Row]:
    unitary, inputs = unitary_group.rvs(4, random_state=rng), [1, 0, 1, 0]
    angles = rng.uniform(-90, 90, (4, 10_000))
    ours = seconds(lambda: cloner_coincidences(*angles)) / angles.shape[1]
    peer = {"Perceval SLOS": slos(unitary, inputs)}
    case = "Cloner evaluation from angles, batch of 10,000"
    yield Row(case, ours, peer, target=200)
    yield Row(case, ours, {"SLOS's C++ core": slos_core(unitary, inputs)})
    single = seconds(lambda: cloner_coincidences(31.3, 13.7, 45.0, 70.0))
    yield Row("Cloner evaluation from angles, one call", single, peer)


def permanents(n: int, rng: np.random.Generator) -> Row:
    batch = max(2, 2**14 >> n)
    matrices = rng.normal(size=(batch, n, n)) + 1j * rng.normal(size=(batch, n, n))
    peers = {name: each(function, matrices) for name, function in PERMANENTS.items()}
    ours = seconds(lambda: permanent(matrices)) / batch
    return Row(f"Permanent {n}×{n}, batch of {batch:,}", ours, peers, target=2)


def distributions(modes: int, photons: int, rng: np.random.Generator) -> Row:
    unitaries = unitary_group.rvs(modes, size=64, random_state=rng)
    inputs = [1] * photons + [0] * (modes - photons)
    ours = seconds(lambda: output_distribution(unitaries, inputs)) / len(unitaries)
    peers = {
        "Perceval SLOS": slos(unitaries[0], inputs),
        "its C++ core": slos_core(unitaries[0], inputs),
    }
    return Row(f"Distribution of {photons} photons in {modes} modes, batch of 64", ours, peers, 2)


def run(quick: bool) -> Iterator[Row]:
    exqalibur.Config.compute_max_thread_count = 1
    rng = np.random.default_rng(2027)
    yield from cloner(rng)
    for n in (4, 7, 12) if quick else (4, 5, 6, 7, 9, 12, 17, 20):
        yield permanents(n, rng)
    for modes, photons in ((4, 2),) if quick else ((4, 2), (10, 5), (14, 7)):
        yield distributions(modes, photons, rng)
