import json
import re
import tempfile

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm2
from qiskit.primitives import StatevectorSampler
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Statevector, state_fidelity
from qiskit_aer.primitives import SamplerV2

from qse_agents import Tomography, estimate
from qse_agents.cli import main


@pytest.fixture
def circuit():
    """No symmetry hides a mistake in the order of the qubits."""
    circuit = QuantumCircuit(3)
    circuit.ry(0.9, 0)
    circuit.cx(0, 1)
    circuit.rx(2.3, 2)
    circuit.t(1)
    return circuit


class Counting(SamplerV2):
    def __init__(self, fail_at=None):
        super().__init__(seed=1)
        self.jobs, self.executed, self.fail_at = 0, 0, fail_at

    def run(self, pubs, *, shots=None):
        self.jobs += 1
        if self.jobs == self.fail_at:
            raise RuntimeError("The queue closed.")
        job = super().run(pubs, shots=shots)
        self.executed += sum(one.data.meas.num_shots for one in job.result())
        return job


def test_the_result_holds_the_state_and_a_circuit_for_it(circuit):
    result = estimate(circuit)
    error = 1 - state_fidelity(result.state, Statevector(circuit))
    assert error == pytest.approx(result.infidelity_to_target, abs=1e-12)
    assert error < 3 * 7 / 100_000
    assert result.shots_used == 100_000
    assert state_fidelity(Statevector(qasm2.loads(result.qasm)), result.state) > 1 - 1e-12
    np.testing.assert_array_equal(estimate(circuit).state, result.state)


@pytest.mark.parametrize("readout", ["bitstring", "counts"])
def test_a_sampler_gets_few_jobs_and_every_shot_is_charged(circuit, readout):
    sampler = Counting()
    result = estimate(circuit, 20_011, readout, sampler)
    assert sampler.jobs <= 9
    assert sampler.executed == result.shots_used == 20_011
    assert result.infidelity_to_target < 1.5 * result.infidelity_interval[1] < 0.02


def test_a_noisy_backend_gives_a_mixed_state_near_the_target(circuit):
    result = estimate(circuit, 20_000, sampler=GenericBackendV2(3, seed=4))
    assert result.infidelity_to_target < 2e-3
    assert 0.9 < result.purity < 0.9999


def test_a_failed_job_loses_nothing_even_without_a_log(circuit, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    sampler = Counting(fail_at=4)
    with pytest.raises(RuntimeError, match="queue closed") as failure:
        estimate(circuit, 12_800, sampler=sampler)
    log = re.search("this log: (.*)", failure.value.__notes__[0])[1]
    assert Tomography.load(log).shots_used == sampler.executed == 4800
    result = estimate(circuit, 12_800, sampler=sampler, log=log)
    assert sampler.executed == result.shots_used == 12_800
    np.testing.assert_array_equal(Tomography.load(log).result().state, result.state)


def test_a_log_takes_more_shots_but_not_another_measurement(circuit, tmp_path):
    log = tmp_path / "log.json"
    estimate(circuit, 1000, log=log)
    assert estimate(circuit, 3000, log=log).shots_used == 3000
    before = log.read_bytes()
    with pytest.raises(ValueError, match="its target"):
        estimate(circuit.inverse(), 5000, log=log)
    with pytest.raises(ValueError, match="its device"):
        estimate(circuit, 5000, sampler="aer", log=log)
    with pytest.raises(FileExistsError):
        Tomography(3).save(log)
    assert log.read_bytes() == before


def test_ask_and_tell_survive_a_restart_between_them(circuit, tmp_path):
    log, sampler = tmp_path / "log.json", StatevectorSampler(seed=np.random.default_rng(0))
    tomography = Tomography(3, 6400)
    while not tomography.done:
        requests = tomography.ask(circuit)
        tomography.save(log)
        tomography = Tomography.load(log)
        results = sampler.run([(one.circuit, None, one.shots) for one in requests]).result()
        tomography.tell([one.data.meas.get_counts() for one in results])
    assert state_fidelity(tomography.result().state, Statevector(circuit)) > 0.996


@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        ([{"00": 5}], "16 circuits"),
        ([{"0": 5}] * 16, "2 bits"),
        ([{"00": 0.5, "11": 0.5}] * 16, "not probabilities"),
        ([{"00": -1}] * 16, "at least 0"),
        ([[1, 2]] * 16, "4 tallies"),
        ([{}] * 16, "no shots"),
    ],
)
def test_bad_counts_are_refused_and_the_round_stays_open(counts, cause):
    tomography = Tomography(2)
    tomography.ask_angles()
    with pytest.raises(ValueError, match=cause):
        tomography.tell(counts)
    tomography.tell([{"01": 3}] * 16)
    assert tomography.shots_used == 48


def test_limits_and_damaged_logs_are_refused(tmp_path):
    with pytest.raises(ValueError, match="limit of 10"):
        estimate(QuantumCircuit(11))
    with pytest.raises(ValueError, match="call ask"):
        Tomography(1).tell([])
    Tomography(1).save(log := tmp_path / "log.json")
    log.write_text(json.dumps(json.loads(log.read_text()) | {"angles": [[1]], "counts": [[1, 1]]}))
    with pytest.raises(ValueError, match="damaged"):
        Tomography.load(log)


def qse(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["estimate", *map(str, arguments)])
    return stop.value.code


def test_the_command_saves_its_outputs_and_refits_its_log(circuit, tmp_path, capsys):
    file, out, log = tmp_path / "state.qasm", tmp_path / "out", tmp_path / "log.json"
    qasm2.dump(circuit, file)
    assert qse(file, "--shots", "2e4", "--out", out, "--log", log, "--json") == 0
    record = json.loads(capsys.readouterr().out)
    state = np.load(out / "state.npy")
    assert record["shots_used"] == 20_000
    np.testing.assert_array_equal(np.array(record["state"]) @ [1, 1j], state)
    assert state_fidelity(Statevector(qasm2.load(out / "circuit.qasm")), state) > 1 - 1e-12
    assert state_fidelity(Statevector(circuit), state) > 0.998
    assert (out / "state.png").read_bytes().startswith(b"\x89PNG")
    assert (out / "log.json").read_text() == log.read_text()
    assert qse(log) == 0
    assert f"{record['infidelity_interval'][1]:.2g}" in capsys.readouterr().out
    assert qse(file, "--out", out) == 2
    assert "already exists" in capsys.readouterr().err
