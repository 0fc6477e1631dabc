"""What runs circuits: the compiled CPU simulator, Torch, and Qiskit samplers."""
