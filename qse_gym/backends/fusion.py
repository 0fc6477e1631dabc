"""Turns a stream of gates into a short `Program`."""

from __future__ import annotations

import cmath
import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from qse_gym import checks
from qse_gym.backends.angles import Angle, Formulas
from qse_gym.backends.program import (
    GENERATORS,
    IDENTITY,
    Dense,
    Factor,
    Flip,
    Operation,
    Pair,
    Phase,
    Program,
    Turn,
    mask_of,
)
from qse_gym.errors import InputError
from qse_gym.physics.gates import ROTATIONS, SELF_INVERSE, Circuit

_LOOK_BACK = 64  # Operations searched for a CX to cancel. It keeps compilation linear in time.
_WIDEST = 8  # Qubits of a phase that cancellation makes. They must fit in one cache block.
_QUARTER = Angle(math.pi / 2)
_X = np.array([[0, 1], [1, 0]])
_H = np.array([[1, 1], [1, -1]]) / math.sqrt(2)


def _product(left: Pair, right: Pair) -> Pair:
    (a, b), (c, d) = left, right
    return a * c - b.conjugate() * d, b * c + a.conjugate() * d


def _rotation(axis: str, half: Angle) -> Factor:
    if half.scale:
        return Factor(half, IDENTITY, GENERATORS[axis])
    (a, b), sin = GENERATORS[axis], math.sin(half.offset)
    return Factor(Angle(), (math.cos(half.offset) + sin * a, sin * b), (0, 0))


def _extend(factors: list[Factor], new: Factor) -> None:
    """Append `new`. A fixed factor is absorbed by its neighbour."""
    if not factors or (new.angle.scale and factors[-1].angle.scale):
        factors.append(new)
        return
    old = factors[-1]
    sin = _product(new.sin, old.cos) if new.angle.scale else _product(new.cos, old.sin)
    factors[-1] = Factor((new if new.angle.scale else old).angle, _product(new.cos, old.cos), sin)


class Builder:
    """Takes gates in order. Methods named after Qiskit's gates take angles first, then qubits."""

    def __init__(self, n_qubits: int, n_angles: int) -> None:
        self.n_qubits, self.n_angles = n_qubits, n_angles
        self.formulas = Formulas(n_angles)
        self._operations: list[Operation] = []
        self._last: dict[int, Turn] = {}  # A qubit's last turn, while Z commutes back to it.
        self._open: set[int] = set()  # Qubits on which nothing has acted since that turn.
        self._waiting: dict[int, list[Angle]] = defaultdict(list)  # Z half-angles without a turn.
        self._offset = 0.0  # The global phase: a constant, and a scale for each column.
        self._scales: dict[int, float] = defaultdict(float)

    def finish(self) -> Program:
        self._close(*range(self.n_qubits))
        phase = [Angle(self._offset), *(Angle(0.0, s, c) for c, s in self._scales.items() if s)]
        width, steps = self.formulas.width, self.formulas.steps()
        return Program(self.n_qubits, self.n_angles, width, steps, self._operations, phase)

    def global_phase(self, angle: Angle) -> None:
        self._offset = cmath.phase(cmath.rect(1, self._offset + angle.offset))
        self._scales[angle.column] += angle.scale

    def rx(self, angle: Angle, qubit: int) -> None:
        self._turn(_rotation("x", angle.times(0.5)), qubit)

    def ry(self, angle: Angle, qubit: int) -> None:
        self._turn(_rotation("y", angle.times(0.5)), qubit)

    def rz(self, angle: Angle, qubit: int) -> None:
        if qubit in self._last:
            _extend(self._last[qubit].factors, _rotation("z", angle.times(0.5)))
        else:
            self._waiting[qubit].append(angle.times(0.5))

    def p(self, angle: Angle, qubit: int) -> None:
        self.rz(angle, qubit)
        self.global_phase(angle.times(0.5))

    def u(self, theta: Angle, phi: Angle, lam: Angle, qubit: int) -> None:
        self.p(lam, qubit)
        self.ry(theta, qubit)
        self.p(phi, qubit)

    def h(self, qubit: int) -> None:
        self.unitary(_H, (qubit,))

    def x(self, qubit: int) -> None:
        self.unitary(_X, (qubit,))

    def rzz(self, angle: Angle, *qubits: int) -> None:
        """exp(-i angle Z...Z / 2) on any number of qubits."""
        self._open.difference_update(qubits)
        self._operations.append(Phase(mask_of(qubits), angle.times(0.5)))

    def rxx(self, angle: Angle, first: int, second: int) -> None:
        self._between_cx(self.rx, angle, first, first, second)

    def ryy(self, angle: Angle, first: int, second: int) -> None:
        self.rz(_QUARTER.times(-1), second)
        self._between_cx(self.ry, angle, first, first, second)
        self.rz(_QUARTER, second)

    def rzx(self, angle: Angle, first: int, second: int) -> None:
        self.rz(_QUARTER, second)
        self._between_cx(self.ry, angle, second, first, second)
        self.rz(_QUARTER.times(-1), second)

    def cp(self, angle: Angle, control: int, target: int) -> None:
        self.p(angle.times(0.5), control)
        self.rz(angle.times(0.5), target)
        self.rzz(angle.times(-0.5), control, target)

    def cz(self, control: int, target: int) -> None:
        self.cp(Angle(math.pi), control, target)

    def cx(self, control: int, target: int) -> None:
        self._close(target)
        self._open.discard(control)
        gate = Flip(control, target)
        if not self._cancel(gate):
            self._operations.append(gate)

    def unitary(self, matrix: np.ndarray, qubits: Sequence[int]) -> None:
        if len(qubits) != 1:
            self._close(*qubits)
            self._operations.append(Dense(tuple(qubits), np.array(matrix, complex)))
            return
        (a, c), (b, d) = matrix.tolist()
        phase = cmath.phase(a * d - b * c) / 2
        a, b = a * cmath.rect(1, -phase), b * cmath.rect(1, -phase)
        self.global_phase(Angle(phase))
        if b:
            self._turn(Factor(Angle(), (a, b), (0, 0)), qubits[0])
        elif a != 1:
            self.rz(Angle(-2 * cmath.phase(a)), qubits[0])

    def _between_cx(
        self, rotate: Callable[[Angle, int], None], angle: Angle, qubit: int, *pair: int
    ) -> None:
        self.cx(*pair)
        rotate(angle, qubit)
        self.cx(*pair)

    def _turn(self, factor: Factor, qubit: int) -> None:
        if qubit not in self._open:
            self._open.add(qubit)
            self._last[qubit] = turn = Turn(1 << qubit, [])
            self._operations.append(turn)
            for half in self._waiting.pop(qubit, ()):
                _extend(turn.factors, _rotation("z", half))
        _extend(self._last[qubit].factors, factor)

    def _close(self, *qubits: int) -> None:
        """Prepare for a gate that Z on these qubits does not commute with."""
        for qubit in qubits:
            self._operations += [Phase(1 << qubit, half) for half in self._waiting.pop(qubit, ())]
            self._last.pop(qubit, None)
            self._open.discard(qubit)

    def _cancel(self, gate: Flip) -> bool:
        """Cancel `gate` against an equal one with only phases between: CX Z CX is a ZZ phase."""
        operations, mask = self._operations, gate.mask
        for place in range(len(operations) - 1, max(-1, len(operations) - _LOOK_BACK), -1):
            earlier = operations[place]
            if isinstance(earlier, Phase) or not earlier.mask & mask:
                continue
            between = operations[place + 1 :]
            if earlier != gate or any(o.mask.bit_count() >= _WIDEST for o in between):
                return False
            del operations[place]
            for phase in between:
                if isinstance(phase, Phase) and phase.mask >> gate.target & 1:
                    phase.mask ^= 1 << gate.control
            return True
        return False


def compile_records(circuit: Circuit) -> Program:
    """The program of a circuit made of plain `Gate` records."""
    builder = Builder(circuit.n_qubits, circuit.n_angles)
    for gate in circuit.gates:
        qubits = set(gate.qubits)
        if len(qubits) < len(gate.qubits) or not qubits <= set(range(circuit.n_qubits)):
            raise InputError(f"{gate} needs distinct qubits below {circuit.n_qubits}.")
        add = getattr(builder, checks.one_of("gate", gate.name, ROTATIONS + SELF_INVERSE))
        if gate.name not in ROTATIONS:
            add(*gate.qubits)
        elif gate.parameter is None:
            add(Angle(checks.real("angle", gate.angle)), *gate.qubits)
        else:
            column = checks.whole("parameter", gate.parameter, 0, circuit.n_angles - 1)
            add(Angle(0.0, checks.real("angle", gate.angle), column), *gate.qubits)
    return builder.finish()
