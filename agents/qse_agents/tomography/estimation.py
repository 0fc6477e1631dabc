"""`estimate`: tomography of a user's own state, on the simulator or through a Qiskit sampler."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from qse_agents import storage
from qse_agents.tomography.result import Estimate
from qse_agents.tomography.rounds import Tomography
from qse_gym.circuits.targets import read_target
from qse_gym.envs.lab import Lab, Referee
from qse_gym.errors import InputError
from qse_gym.physics.noise import Noise, is_aer_model


def estimate(
    target: Any,
    shots: int = 100_000,
    readout: str = "bitstring",
    sampler: Any = None,
    seed: int = 0,
    *,
    noise: Any = None,
    depth: int = 1,
    log: storage.PathLike | None = None,
    progress: Callable[[int], object] | None = None,
) -> Estimate:
    """Estimate the state that `target` gives on a device, from counts alone.

    target: a QuantumCircuit, a Statevector, amplitudes, or an OpenQASM, QPY or .npy file.
    sampler: a Qiskit SamplerV2 or "aer". By default the built-in simulator runs the circuits.
    noise: rates such as {"depolarising": 0.01, "readout": 0.02}, or an Aer NoiseModel.
    depth: CX chains in each measuring circuit. With 0 it has only one-qubit gates.
    log: a file that is written after each job. If it exists, the estimate carries on from it.
    progress: called with the shots of each finished job.
    """
    state, circuit = read_target(target)
    n_qubits = len(state).bit_length() - 1
    tomography = Tomography(n_qubits, shots, readout=readout, depth=depth, seed=seed)
    tomography.source = _source(state, sampler, noise)
    if log is not None and Path(log).exists():
        tomography = _resumed(tomography, log)
    with _kept(tomography, log):
        if not tomography.done:
            lab = _lab(tomography, state if circuit is None else circuit, sampler, noise)
            _measure(tomography, lab, log, progress)
        result = tomography.result()
    rest = result.state - np.vdot(state, result.state) * state
    return replace(result, infidelity_to_target=float(np.vdot(rest, rest).real))


def _lab(tomography: Tomography, target: Any, sampler: Any, noise: Any) -> Lab:
    referee = Referee(
        "QSE-Custom-v0",
        target=target,
        shots=tomography.shots - tomography.shots_used,
        depth=tomography.depth,
        readout=tomography.readout,
        noise=noise,
        backend=sampler,
    )
    # A resumed run must not replay the shot noise of the first.
    stream = np.random.SeedSequence([tomography.seed, tomography.shots_used])
    return referee.open(int(stream.generate_state(1)[0]))


def _measure(
    tomography: Tomography,
    lab: Lab,
    log: storage.PathLike | None,
    progress: Callable[[int], object] | None,
) -> None:
    if log is not None:
        tomography.save(log)  # A path that cannot be written shows before any shot is spent.
    while not tomography.done:
        readings = lab.sample(*tomography.ask_angles())
        tomography.tell(readings.counts)
        if log is not None:
            tomography.save(log)
        if progress:
            progress(int(readings.shots.sum()))


@contextmanager
def _kept(tomography: Tomography, log: storage.PathLike | None) -> Iterator[None]:
    """If the block fails, see that the counts are on disk, and say where in the exception."""
    try:
        yield
    except BaseException as error:
        if tomography.shots_used:
            if log is None or isinstance(error, OSError):  # The log itself may be what failed.
                log = Path(tempfile.mkdtemp(prefix="qse-")) / "log.json"
                tomography.save(log)
            error.add_note(
                f"The {tomography.shots_used:,} shots so far are saved. "
                f"To carry on, repeat the call with this log: {log}"
            )
        raise


def _source(state: np.ndarray, sampler: Any, noise: Any) -> dict[str, Any]:
    """What a resumed run must share with its log, lest counts of two states be fitted as one."""
    rounded = np.round(state.view(float) * 1e6).astype("<i8")
    if is_aer_model(noise):
        noise = sorted(noise.noise_instructions)
    else:
        rates = asdict(Noise.of(noise)).items()
        noise = {key: np.asarray(rate).tolist() for key, rate in rates if rate}
    return {
        "target": hashlib.sha256(rounded.tobytes()).hexdigest()[:16],
        "device": "simulator" if sampler is None else "aer" if sampler == "aer" else "sampler",
        "noise": noise,
    }


def _resumed(fresh: Tomography, log: storage.PathLike) -> Tomography:
    earlier = Tomography.load(log)
    earlier.shots = fresh.shots
    theirs = earlier.settings | earlier.source
    for key, value in (fresh.settings | fresh.source).items():
        if theirs.get(key) != value:
            raise InputError(
                f"{log} is the log of another measurement: its {key} is {theirs.get(key)!r}, "
                f"not {value!r}. Choose another file."
            )
    return earlier
