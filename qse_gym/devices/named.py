"""A backend by its name, for the command line."""

from importlib.util import find_spec
from typing import Any

from qse_gym import checks
from qse_gym.errors import InputError


def named_backend(name: str) -> Any:
    """Aer, one of IBM's offline fakes such as "fake_torino", or a device of the saved account."""
    if not name.startswith(("fake_", "ibm_")):
        return checks.one_of("backend", name, ["aer", "fake_torino", "ibm_torino"])
    if find_spec("qiskit_ibm_runtime") is None:
        raise InputError(f"{name} needs IBM's package: pip install qiskit-ibm-runtime")
    from qiskit.exceptions import QiskitError
    from qiskit_ibm_runtime import QiskitRuntimeService, fake_provider

    if name.startswith("fake_"):
        kinds = (kind for kind in vars(fake_provider).values() if hasattr(kind, "backend_name"))
        return checks.choose("backend", name, {kind.backend_name: kind for kind in kinds})()
    try:
        return QiskitRuntimeService().backend(name)
    except QiskitError as error:
        raise InputError(f"Cannot reach {name}: {error.message}") from error
