"""Quantum kernels for scikit-learn."""

from typing import TYPE_CHECKING, Any

from qse_gym.kernels.kernel import QuantumKernel

if TYPE_CHECKING:
    from qse_gym.kernels.svc import QSVC

__all__ = ["QSVC", "QuantumKernel"]


def __getattr__(name: str) -> Any:
    if name != "QSVC":
        raise AttributeError(f"module 'qse_gym.kernels' has no attribute {name!r}")
    from qse_gym.kernels.svc import QSVC  # Late: a Gram matrix needs no scikit-learn.

    return QSVC
