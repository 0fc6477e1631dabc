"""Circuits from OpenQASM and QPY, in bounded time and memory.

Qiskit's readers of QPY and OpenQASM 3 build whatever a file asks for, and a few bytes can ask for
terabytes. So they run in a child process with limits, which hands back the checked circuit.
"""

import io
import os
import re
import subprocess
import sys

import psutil
from qiskit import QuantumCircuit, qasm2, qasm3, qpy

from qse_gym.checks import qubit_count
from qse_gym.circuits.preparation import preparation
from qse_gym.errors import InputError

MAX_BITS = 10_000
MAX_MEMORY = 2**30
MAX_SECONDS = 60
OLDEST_QPY = 13  # Before it, parameters were stored as text for a symbolic library to evaluate.
_REFUSED = 3  # The child's exit status when its output is a message.

_COMMENTS = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_REGISTERS = re.compile(r"\b(?:([qc])reg\s+\w+|(q?)u?bit)\s*\[\s*(\d+)\s*\]")


def read_circuit(data: bytes) -> QuantumCircuit:
    if data.startswith(b"QISKIT"):
        if data[6:7] < bytes([OLDEST_QPY]):
            raise InputError(
                f"It is older than QPY version {OLDEST_QPY}, and not safe to load. "
                "Save it again with Qiskit 1.3 or later."
            )
        return _read_in_child(data)
    source = _COMMENTS.sub(lambda m: "\n" * m[0].count("\n") or " ", _text(data))
    if not re.search(r"\b(OPENQASM|qreg|qubit)\b", source):
        raise InputError("It is not OpenQASM, QPY or a NumPy .npy file.")
    for name in re.findall(r"""\binclude\s*["']([^"'\n]*)""", source):
        if name not in ("qelib1.inc", "stdgates.inc"):
            raise InputError(f"It includes {name!r}. Paste that file's gates in its place.")
    registers = [("q" in (old, new), int(size)) for old, new, size in _REGISTERS.findall(source)]
    qubit_count(sum(size for quantum, size in registers if quantum), 0)
    if sum(size for _, size in registers) > MAX_BITS:
        raise InputError(f"It declares more than the limit of {MAX_BITS:,} bits.")
    if re.search(r'\bOPENQASM\s+2|"qelib1.inc"', source):
        return _read_qasm2(source)
    return _read_in_child(source.encode())


def _text(data: bytes) -> str:
    """Outside comments OpenQASM is plain text, so a comment in another encoding does no harm."""
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace").read()


def _read_qasm2(source: str) -> QuantumCircuit:
    # Qiskit writes gates such as sx and rzz without defining them, but a file's own come first.
    own = set(re.findall(r"\bgate\s+(\w+)", source))
    extra = [gate for gate in qasm2.LEGACY_CUSTOM_INSTRUCTIONS if gate.name not in own]
    try:
        functions = qasm2.LEGACY_CUSTOM_CLASSICAL
        return preparation(
            qasm2.loads(
                source, include_path=(), custom_instructions=extra, custom_classical=functions
            )
        )
    except qasm2.QASM2Error as error:
        raise InputError(error.message.replace("<input>:", "line ")) from None
    except RecursionError:
        raise InputError("Its gates or expressions are nested too deeply.") from None
    except ArithmeticError as error:
        raise InputError(f"An angle cannot be computed: {error}.") from None


def _read_in_child(data: bytes) -> QuantumCircuit:
    # -P and this process's own path: the working folder must not supply modules.
    command = [sys.executable, "-P", "-m", __name__]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    try:
        child = subprocess.run(
            command, input=data, capture_output=True, timeout=MAX_SECONDS, env=variables
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"Reading it takes more than the limit of {MAX_SECONDS} s.") from None
    if child.returncode == _REFUSED:
        raise InputError(child.stdout.decode())
    if child.returncode:
        raise InputError(f"It is damaged, or needs more than {MAX_MEMORY >> 30} GiB to read.")
    return qpy.load(io.BytesIO(child.stdout))[0]


def _child() -> int:
    if psutil.LINUX:
        process = psutil.Process()
        cap, hard = process.rlimit(psutil.RLIMIT_AS)
        ours = process.memory_info().vms + MAX_MEMORY
        ours = ours if cap == psutil.RLIM_INFINITY else min(ours, cap)
        process.rlimit(psutil.RLIMIT_AS, (ours, hard))
    data, out = sys.stdin.buffer.read(), io.BytesIO()
    try:
        binary = data.startswith(b"QISKIT")
        circuits = qpy.load(io.BytesIO(data)) if binary else [qasm3.loads(data.decode())]
        if len(circuits) != 1:
            raise InputError(f"It holds {len(circuits)} circuits, and a target is one.")
        circuit = preparation(circuits[0])
        # A product formula's length shows only when it is built, so build it under the limits.
        preparation(circuit.decompose(["PauliEvolution"]))
        qpy.dump(circuit, out)
    except MemoryError:
        return 1
    except Exception as error:
        sys.stdout.buffer.write(_explanation(error).encode())
        return _REFUSED
    sys.stdout.buffer.write(out.getvalue())
    return 0


def _explanation(error: Exception) -> str:
    """The OpenQASM 3 parser leaves the place of a syntax error in the error's cause."""
    for cause in getattr(error.__cause__, "args", ()):
        if token := getattr(cause, "offendingToken", None):
            return f"It has a syntax error in line {token.line}, at {token.text!r}."
    text = getattr(error, "message", str(error))
    return "It is damaged or cut short." if "Backtrace" in text else text  # QPY's, in colour.


if __name__ == "__main__":
    sys.exit(_child())
