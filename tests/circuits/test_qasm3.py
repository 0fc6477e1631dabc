"""OpenQASM 3 gives the circuit that its specification describes, or a refusal with the cause."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm3
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Operator
from qiskit_aer import AerSimulator

from qse_gym.circuits.files import read_circuit
from qse_gym.circuits.targets import read_preparation

HEADER = 'OPENQASM 3.0;\ninclude "stdgates.inc";\nqubit[3] q;\n'
PI = np.pi


def read(body):
    return read_circuit((HEADER + body).encode())


def built(*steps):
    circuit = QuantumCircuit(3)
    for name, *arguments in steps:
        getattr(circuit, name)(*arguments)
    return circuit


@pytest.mark.parametrize("seed", range(6))
def test_what_qiskit_writes_is_read_back(seed):
    circuit = random_circuit(4, 8, max_operands=3, seed=seed)
    assert Operator(circuit).equiv(read_circuit(qasm3.dumps(circuit).encode()), atol=1e-8)


PROGRAMS = {
    "gate g(z, a, m) x, b { rx(z) x; ry(a) b; rz(m) x; } g(1, 2, 3) q[2], q[0];": [
        ("rx", 1, 2),
        ("ry", 2, 0),
        ("rz", 3, 2),
    ],
    "rx(-2**2 + 2**3**2 / 1024. - (1 - 2 - 3) * π / τ + 7 % 4) q[0];": [("rx", 1.5, 0)],
    "ry(arccos(sqrt(0.5)) * 1e0 + .5 + 0x10 - 1_6) q[-1];": [("ry", PI / 4 + 0.5, 2)],
    "for int i in [2:-1:1] cx q[i], q[i - 1];": [("cx", 2, 1), ("cx", 1, 0)],
    "for float a in {0.1, 0.2} { rx(a) q[0]; } for i in [1:0] x q;": [("rx", 0.3, 0)],
    "const int n = 3; int k = 0; while (k < n - 1) { h q[k]; k += 1; }": [("h", [0, 1])],
    "if (1 > 2) for i in {0, 1} if (true) x q[i]; else y q[i]; else { z q[2]; }": [("z", 2)],
    "if (false) { x q; } else if (1 == 1 && !false) s q[1]; else t q;": [("s", 1)],
    "let r = q[2:-1:1] ++ q[0]; cx r[0], r[2]; h r[{1}];": [("cx", 2, 0), ("h", 1)],
    "cx q[0], q[1:]; h q[:1];": [("cx", 0, 1), ("cx", 0, 2), ("h", [0, 1])],
    "negctrl @ inv @ s q[1], q[0];": [("x", 1), ("csdg", 1, 0), ("x", 1)],
    "ctrl(2) @ x q[2], q[1], q[0]; pow(0.5) @ z q[0];": [("ccx", 2, 1, 0), ("s", 0)],
    "gate g a { gphase(0.3); U(1, 2, 3) a; } ctrl @ g q[0], q[1];": [("cu", 1, 2, 3, 0.3, 0, 1)],
    "ctrl @ gphase(0.4) q[1];": [("p", 0.4, 1)],
    "uint[2] u = 5; angle[3] a = 7; rx(u) q[0]; ry(a) q[1];": [("rx", 1, 0), ("ry", PI / 4, 1)],
    "#pragma braket verbatim\nbox { v q[0]; cnot q[0], q[1]; }": [("sx", 0), ("cx", 0, 1)],
    "@note anything\nx q[0]; /* h q; */ // z q;": [("x", 0)],
    "int a = 1; { int a = 2; x q[a]; } y q[a];": [("x", 2), ("y", 1)],
    "qubit[0] s; gate t a { x a; } t q[0];": [("x", 0)],
}


@pytest.mark.parametrize("program", PROGRAMS)
def test_programs(program):
    assert Operator(read(program)) == Operator(built(*PROGRAMS[program]))


def test_delays_keep_their_units():
    circuit = read("duration d = 2us; delay[3 * d + 500ns] q[0]; delay[160dt] q[1];")
    found = [(step.params[0], step.operation.unit) for step in circuit.data]
    assert found == [(pytest.approx(6.5e-6), "s"), (160, "dt")]


@pytest.mark.parametrize(
    ("test", "flipped"),
    [
        ("c == 1", True),
        ("c[0]", True),
        ("!c[0]", False),
        ("c[1] == 0", True),
        ("c[0] == true && c[1]", False),
        ("c != 2", True),
        ("c", True),
        ("!c || c[1]", False),
    ],
)
def test_measured_bits_decide_when_the_circuit_runs(test, flipped):
    body = f"bit[2] c; x q[0]; c = measure q[0:1]; if ({test}) x q[2]; else {{ z q[2]; }}"
    whole = read_preparation(read(body), qubits=[2]).followed_by(QuantumCircuit(1))
    counts = AerSimulator().run(whole, shots=4).result().get_counts()
    assert [key[0] for key in counts] == [f"{flipped:d}"]


NESTED = "".join(f"gate g{i + 1}(t) a {{ g{i}(t + 1) a; g{i}(2 * t) a; }}\n" for i in range(60))
REFUSED = {
    "rx(1/2) q[0];": "line 4: 1/2 divides integers.*Write 1.0/2",
    "x q[3];": "index 3 is outside a register of 3",
    "x q[0:5];": "index 3 is outside",
    "cx q[0];": "cx acts on 2 qubits, not 1",
    "rx q[0];": "rx takes 1 angles, not 0",
    "cx q[0], q[0];": "line 4 cannot be carried out.*duplicate",
    "cx q[0:1], q;": "different sizes",
    "\n\nmagic q[0];": "line 6: the gate 'magic' is not defined",
    "rx(t) q[0];": "'t' is not defined",
    "int k; x q[k];": "'k' is not defined, or has no value",
    "def f(qubit a) { x a; }": "'def' is not supported",
    "bit c; c = measure q[0]; int k = 0; if (c) k = 1;": "by a measured result",
    'bit[2] c = "01";': "bits can only be set by `measure`",
    "bit[2] c; c = measure q;": "3 qubits are measured into 2 bits",
    "delay[5] q;": "needs a time with a unit",
    "qubit q;": "'q' is declared twice",
    "x q[0]": "syntax error in line 4, where it ends too soon",
    "gate g a { x a;": "ends too soon",
    "rx(2 ** 99999) q[0];": "cannot be carried out",
    "for int i in [0:2000] for int j in [0:2000] x q;": "1,000,000 gates",
    f"gate g0(t) a {{ rx(t) a; }} {NESTED} g60(1) q[0];": "1,000,000 gates",
    "x $20000;": "10,000 bits",
}


@pytest.mark.parametrize("program", REFUSED, ids=lambda program: program[:30])
def test_refusals_name_the_cause(program):
    with pytest.raises(ValueError, match=REFUSED[program]):
        read(program)
