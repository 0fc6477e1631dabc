"""A user's circuit or state, from Qiskit objects and files."""
