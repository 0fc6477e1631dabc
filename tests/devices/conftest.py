"""IBM's offline fake devices, each loaded once."""

import pytest


def _fake(name):
    @pytest.fixture(scope="session")
    def device():
        return getattr(pytest.importorskip("qiskit_ibm_runtime.fake_provider"), name)()

    return device


manila, sherbrooke, torino = map(_fake, ("FakeManilaV2", "FakeSherbrooke", "FakeTorino"))
