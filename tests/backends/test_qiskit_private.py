"""Fails if a private member of Qiskit or Aer that we read has changed."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.primitives import BackendSamplerV2, StatevectorSampler
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2

from qse_gym.backends import qiskit_private
from qse_gym.devices.sampler_seeds import reseeded


def test_an_expression_replays_on_a_stack():
    a, b = Parameter("a"), Parameter("b")
    steps = [("pow", [a, b]), ("sin", []), ("rdiv", [2])]
    assert list(qiskit_private.replay(2 / (a**b).sin())) == steps


def test_aers_sampler_shows_its_simulator():
    simulator = AerSimulator()
    assert qiskit_private.aer_backend(SamplerV2.from_backend(simulator)) is simulator


@pytest.mark.parametrize(
    "sampler",
    [
        StatevectorSampler(seed=1),
        SamplerV2(seed=1),
        BackendSamplerV2(backend=AerSimulator(), options={"seed_simulator": 1}),
    ],
)
def test_a_view_draws_new_shots_and_leaves_the_sampler_alone(sampler):
    coin = QuantumCircuit(1)
    coin.h(0), coin.measure_all()

    def shots(source):
        return "".join(source.run([coin], shots=64).result()[0].data.meas.get_bitstrings())

    before, members = shots(sampler), dict(vars(sampler))
    twin, again = (reseeded(sampler, np.random.default_rng(0)) for _ in range(2))
    first = shots(twin)
    assert len({before, first, shots(twin)}) == 3 and shots(again) == first
    assert shots(sampler) == before and vars(sampler) == members
