"""A circuit for any state vector."""

import numpy as np
from qiskit import QuantumCircuit, transpile


def preparing_circuit(state: np.ndarray) -> QuantumCircuit:
    circuit = QuantumCircuit(len(state).bit_length() - 1)
    circuit.prepare_state(state)
    return transpile(circuit, basis_gates=["u3", "cx"], optimization_level=0)
