"""Whatever takes shots: the simulator, Aer, a Qiskit sampler, a user's apparatus."""
