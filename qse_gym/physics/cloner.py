"""A phase-covariant cloner made of a polarisation-dependent beam splitter.

The ancilla cos 2ω|H⟩ + sin 2ω|V⟩ enters path 1 and the signal (|H⟩ + e^{iη}|V⟩)/√2 path 2. The
gate turns the two H modes into each other by 2φ and the two V modes by 2θ. A pair counts when one
photon leaves by each path. Each is then found parallel or perpendicular to the signal, and outcomes
come in the order par-par, par-perp, perp-par, perp-perp. All angles are in degrees.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qse_gym.checks import choose, require_memory
from qse_gym.compiled import compiled
from qse_gym.errors import InputError

_THETA = math.degrees(math.atan(math.sqrt(2))) / 4
OPTIMUM_DEG = (45 - _THETA, _THETA, 45.0)  # φ, θ, ω in the "lab" convention.

# The equation's θ is origin + sign × θ, and likewise its ω.
_CONVENTIONS = {"lab": (90.0, 45.0, -1.0), "equation": (0.0, 0.0, 1.0)}
_LAB = _CONVENTIONS["lab"]

# A device is a vector. Its entries:
OFFSETS = slice(0, 3)  # added to φ, θ and ω
VISIBILITY = 3
PHASE = 4  # of V against H behind the gate
TRANSMISSION = slice(5, 9)  # of the outputs H1, V1, H2, V2
EFFICIENCY = slice(9, 13)  # of the detectors par 1, perp 1, par 2, perp 2
DARK = 13  # accidental coincidences for each pair sent, shared among the four outcomes
IDEAL = np.array([0, 0, 0, 1, 0, 1, 1, 1, 1, 1, 1, 1, 1, 0], dtype=np.float64)
IDEAL.flags.writeable = False

_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(9, -1, -1))
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in range(10, -1, -1))
_NUMBERS = {int, float, np.float64}
_FAST = {"contract", "nsz", "nnan", "ninf"}  # Lets the ideal analysers' ones and zeros fold away.


def cloner_coincidences(
    phi_deg: ArrayLike,
    theta_deg: ArrayLike,
    omega_deg: ArrayLike,
    eta_deg: ArrayLike,
    visibility: ArrayLike = 1.0,
    convention: str = "lab",
) -> NDArray[np.float64]:
    """The four outcomes' probabilities for each pair sent, `[..., 4]`; arguments broadcast.

    An outcome with the 2×2 scattering block M has probability V·|perm M|² + (1−V)·perm |M|².
    `convention="equation"` takes the angles as the gate's matrix and the ancilla are written above.
    `"lab"` is the equation at (φ, 90° − θ, 45° − ω), where (31.3°, 13.7°, 45°) clones optimally.

    >>> cloner_coincidences(*OPTIMUM_DEG, eta_deg=70).round(4)
    array([0.2429, 0.0417, 0.0417, 0.0071])
    """
    origins = choose("convention", convention, _CONVENTIONS)
    given: Any = (phi_deg, theta_deg, omega_deg, eta_deg, visibility)
    if _NUMBERS.issuperset(map(type, given)):
        return _one_setting(*map(float, given), *origins)
    shape = np.broadcast(*given).shape
    require_memory(72 * math.prod(shape), "The coincidence probabilities")
    out = np.empty((*shape, 4))
    phi, theta, omega, eta, alike = [_flat(x, shape) for x in given]
    _coincidences(phi, theta, omega, eta, alike, origins, out.reshape(-1))
    return out


def harmonics(angles_deg: ArrayLike, device: ArrayLike = IDEAL) -> NDArray[np.float64]:
    """h[..., 3, 4] such that the detectors' outcomes have probability h0 + h1·cos η + h2·sin η.

    `angles_deg[..., 3]` are φ, θ and ω in the "lab" convention. They broadcast with the devices.
    """
    angles, device = np.asarray(angles_deg, np.float64), np.asarray(device, np.float64)
    if angles.shape[-1:] != (3,) or device.shape[-1:] != IDEAL.shape:
        raise InputError(
            f"Expected angles [..., 3] and a device [..., {len(IDEAL)}], "
            f"got {angles.shape} and {device.shape}."
        )
    shape = np.broadcast(angles[..., 0], device[..., 0]).shape
    require_memory(240 * math.prod(shape), "The coincidence probabilities")
    out = np.empty((*shape, 3, 4))
    fill_harmonics(
        _flat(angles, (*shape, 3)).reshape(-1, 3),
        _flat(device, (*shape, len(IDEAL))).reshape(-1, len(IDEAL)),
        out.reshape(-1, 3, 4),
    )
    return out


def mean_fidelities(angles_deg: ArrayLike, device: ArrayLike = IDEAL) -> NDArray[np.float64]:
    """The clones' true fidelities `[..., 2]`, averaged over η, and ½ where no pair gets through.

    The detectors' faults change what is counted but not the clones, so they are left out.
    """
    optics = np.array(device, dtype=np.float64)
    optics[..., EFFICIENCY], optics[..., DARK] = 1, 0
    h = harmonics(angles_deg, optics)
    return averaged_fidelities(h.reshape(-1, 3, 4)).reshape(*h.shape[:-2], 2)


@compiled(error_model="numpy")
def averaged_fidelities(waves: np.ndarray) -> np.ndarray:
    """[A, 2] fidelities from `harmonics` [A, 3, 4].

    Over η, (a + b·u)/(c + d·u) with u = (cos η, sin η) has mean (a − b·d/(c + r))/r.
    Here r² = c² − d². Its floor keeps a removable singularity at r = 0 from mattering.
    """
    fidelities = np.full((len(waves), 2), 0.5)
    for i, h in enumerate(waves):
        c, d_cos, d_sin = h[0].sum(), h[1].sum(), h[2].sum()
        r = math.sqrt(max(c**2 - (d_cos**2 + d_sin**2), 1e-15 * c**2))
        for clone in range(2 if c > 1e-20 else 0):
            own = 1 + clone  # The outcome in which this clone alone is parallel.
            a = h[0, 0] + h[0, own]
            product = (h[1, 0] + h[1, own]) * d_cos + (h[2, 0] + h[2, own]) * d_sin
            fidelities[i, clone] = min(max((a + (a * c - product) / r) / (c + r), 0.0), 1.0)
    return fidelities


def _flat(x: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """`x` broadcast to `shape`, as the one kind of array that the kernels are compiled for."""
    if isinstance(x, np.ndarray) and x.shape == shape and x.dtype == float and x.flags.carray:
        return x.ravel()
    full = np.empty(shape)
    full[...] = x
    return full.ravel()


@compiled()
def _within(values: np.ndarray, low: float, high: float) -> bool:
    inside = True
    for i in range(len(values)):
        inside &= (values[i] >= low) & (values[i] <= high)
    return inside


@compiled()
def _require_finite(angles: np.ndarray) -> None:
    if not _within(angles, -1e15, 1e15):
        raise InputError("The angles must be finite numbers of degrees.")


@compiled(fastmath=_FAST, forceinline=True)
def _cos_sin(degrees: float) -> tuple[float, float]:
    """Taylor series within ±90°. Unlike the C library's functions, they let a loop use SIMD."""
    half_turns = np.rint(degrees * (1 / 180))
    x = (degrees - 180 * half_turns) * (math.pi / 180)
    sign = 1 - 2 * abs(half_turns - 2 * np.rint(0.5 * half_turns))
    square, sine, cosine = x * x, _SINE[0], _COSINE[0]
    for n in range(1, len(_SINE)):
        sine = sine * square + _SINE[n]
    for n in range(1, len(_COSINE)):
        cosine = cosine * square + _COSINE[n]
    return sign * cosine, sign * x * sine


@compiled(fastmath=_FAST, forceinline=True)
def _outcome(
    gate: tuple[float, ...], visibility: float, analysers: tuple[complex, ...], turn: complex
) -> float:
    """One outcome's probability. Each path's analyser weighs H by h, and V by v × e^{−iη}."""
    cos_h, sin_h, cos_v, sin_v, ancilla_h, ancilla_v = gate
    h1, v1, h2, v2 = analysers
    ancilla_1 = h1 * (cos_h * ancilla_h) + v1 * (cos_v * ancilla_v) * turn
    ancilla_2 = h2 * (sin_h * ancilla_h) + v2 * (sin_v * ancilla_v) * turn
    through = ancilla_1 * (h2 * cos_h + v2 * cos_v)
    crossed = ancilla_2 * (h1 * sin_h + v1 * sin_v)
    both = through - crossed
    alike = both.real**2 + both.imag**2
    apart = through.real**2 + through.imag**2 + crossed.real**2 + crossed.imag**2
    return 0.125 * (visibility * alike + (1 - visibility) * apart)


@compiled(fastmath=_FAST, forceinline=True)
def _gate(phi: float, theta: float, omega: float, origins: tuple[float, ...]) -> tuple[float, ...]:
    theta_0, omega_0, sign = origins
    theta, omega = theta_0 + sign * theta, omega_0 + sign * omega
    return _cos_sin(2 * phi) + _cos_sin(2 * theta) + _cos_sin(2 * omega)


@compiled()
def _coincidences(
    phi: np.ndarray,
    theta: np.ndarray,
    omega: np.ndarray,
    eta: np.ndarray,
    visibility: np.ndarray,
    origins: tuple[float, ...],
    out: np.ndarray,
) -> None:
    for angles in (phi, theta, omega, eta):
        _require_finite(angles)
    if not _within(visibility, 0.0, 1.0):
        raise InputError("visibility must lie between 0 and 1.")
    for i in range(len(phi)):
        gate = _gate(phi[i], theta[i], omega[i], origins)
        cos_eta, sin_eta = _cos_sin(eta[i])
        turn, v = complex(cos_eta, -sin_eta), visibility[i]
        out[4 * i] = _outcome(gate, v, (1.0, 1.0, 1.0, 1.0), turn)
        out[4 * i + 1] = _outcome(gate, v, (1.0, 1.0, 1.0, -1.0), turn)
        out[4 * i + 2] = _outcome(gate, v, (1.0, -1.0, 1.0, 1.0), turn)
        out[4 * i + 3] = _outcome(gate, v, (1.0, -1.0, 1.0, -1.0), turn)


@compiled()
def _one_setting(*numbers: float) -> np.ndarray:
    """Broadcasting would take three times as long as this."""
    a, out = np.array(numbers), np.empty(4)
    _coincidences(a[0:1], a[1:2], a[2:3], a[3:4], a[4:5], numbers[5:], out)
    return out


@compiled()
def fill_harmonics(angles: np.ndarray, devices: np.ndarray, out: np.ndarray) -> None:
    """`harmonics` for compiled callers: angles [n, 3], devices [n, :] and out [n, 3, 4]."""
    _require_finite(angles.reshape(-1))
    for i in range(len(out)):
        d = devices[i]
        gate = _gate(angles[i, 0] + d[0], angles[i, 1] + d[1], angles[i, 2] + d[2], _LAB)
        lag, t = complex(*_cos_sin(d[PHASE])), TRANSMISSION.start
        h1, v1 = math.sqrt(d[t]), math.sqrt(d[t + 1]) * lag
        h2, v2 = math.sqrt(d[t + 2]), math.sqrt(d[t + 3]) * lag
        for outcome in range(4):
            perp_1, perp_2 = outcome >> 1, outcome & 1
            analysers = (h1, -v1 if perp_1 else v1, h2, -v2 if perp_2 else v2)
            seen = d[EFFICIENCY.start + perp_1] * d[EFFICIENCY.start + 2 + perp_2] * (1 - d[DARK])
            at_0 = seen * _outcome(gate, d[VISIBILITY], analysers, 1 + 0j)
            at_90 = seen * _outcome(gate, d[VISIBILITY], analysers, -1j)
            at_180 = seen * _outcome(gate, d[VISIBILITY], analysers, -1 + 0j)
            mean = 0.5 * (at_0 + at_180)
            out[i, 0, outcome] = mean + 0.25 * d[DARK]
            out[i, 1, outcome] = at_0 - mean
            out[i, 2, outcome] = at_90 - mean
