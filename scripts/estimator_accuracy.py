"""Measure the state estimators' errors and error bars, and print the tables of the manual."""

import argparse
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from qse_agents import Estimate, estimate, evaluate

SEED = 2027
Table = Iterator[Iterable[object]]


def state(kind: str, n: int, rng: np.random.Generator) -> np.ndarray:
    if kind == "Haar":
        vector = rng.normal(size=2 ** (n + 1)).view(complex)
    else:
        ones = {"GHZ": [0, -1], "W": 2 ** np.arange(n), "basis": [rng.integers(2**n)]}[kind]
        vector = np.zeros(2**n, complex)
        vector[ones] = 1
    return vector / np.linalg.norm(vector)


def estimates(kind: str, n: int, runs: int, shots: int, **options: object) -> list[Estimate]:
    rng = np.random.default_rng([SEED, n])
    return [estimate(state(kind, n, rng), shots, seed=SEED + i, **options) for i in range(runs)]


def mean(ratios: np.ndarray) -> str:
    return f"{ratios.mean():.2f} ± {ratios.std(ddof=1) / len(ratios) ** 0.5:.2f}"


def over_limit(env_id: str, agent: str, runs: int, **keywords: object) -> np.ndarray:
    result = evaluate(env_id, agent, episodes=runs, seed=SEED, **keywords)
    return result.errors / result.limits[-1]


def counts() -> Table:
    """Counts only, Haar states: mean infidelity over (d-1)²/N. `cspsa` gets a tenth of the runs."""
    yield (
        "Qubits",
        "Runs",
        "`mle`, 1e5 shots",
        "`mle`, 1e6 shots",
        "Worst run",
        "`cspsa`, 1e6 shots",
    )
    for n, runs in {1: 300, 2: 500, 3: 80, 4: 40}.items():
        ours = [over_limit("QSE-Haar-v0", "mle", runs, n_qubits=n, shots=N) for N in (10**5, 10**6)]
        guided = over_limit("QSE-Haar-v0", "cspsa", runs // 10, n_qubits=n, shots=10**6)
        yield n, runs, *map(mean, ours), f"{np.max(ours):.1f}", mean(guided)


def bitstrings() -> Table:
    """Bitstrings, 1e5 shots: mean infidelity over the limit (d-1)/N. Agents get half the runs."""
    kinds, agents = ("Haar", "GHZ", "W", "basis"), ("mle", "pauli")
    yield "Qubits", "Runs", *(f"`estimate`, {k}" for k in kinds), *(f"`{a}`, Haar" for a in agents)
    for n, runs in {1: 400, 2: 200, 3: 100, 4: 50, 5: 30}.items():
        errors = [[r.eigenvector_infidelity for r in estimates(k, n, runs, 10**5)] for k in kinds]
        ratios = [*np.array(errors) * 10**5 / (2**n - 1)]
        ratios += [
            over_limit("QSE-Haar-v0", a, runs // 2, n_qubits=n, readout="bitstring") for a in agents
        ]
        yield n, runs, *map(mean, ratios)


def family() -> Table:
    """`mle` on QSE-GHZ-v0, counts only, 1e6 shots: mean infidelity over the limit (2n+1)²/4N."""
    yield "Qubits", "Runs", "Mean", "Worst run"
    for n, runs in {3: 100, 4: 60, 6: 40, 8: 30, 10: 20, 12: 12}.items():
        ratios = over_limit("QSE-GHZ-v0", "mle", runs, n_qubits=n, shots=10**6)
        yield n, runs, mean(ratios), f"{ratios.max():.1f}"


def intervals() -> Table:
    """`estimate` on Haar states of 2 qubits, 1e6 shots."""
    yield "Noise", "Readout", "Runs", "Median infidelity", "Median bound", "Covered", "Rejected"
    noises = {
        "none": (None, 500),
        "depolarising 1%": ({"depolarising": 0.01}, 500),
        "readout 1% and 4%": ({"readout": (0.01, 0.04)}, 100),
        "correlation 0.5": ({"correlation": 0.5}, 100),
    }
    for name, (noise, runs) in noises.items():
        for readout in "bitstring", "counts":
            results = estimates("Haar", 2, runs, 10**6, readout=readout, noise=noise)
            errors = np.array([result.eigenvector_infidelity for result in results])
            low, high = np.array([result.infidelity_interval for result in results]).T
            covered = np.mean((low <= errors) & (errors <= high))
            rejected = np.mean([result.model_check.rejected for result in results])
            medians = (f"{np.median(values):.1e}" for values in (errors, high))
            yield name, readout, runs, *medians, f"{covered:.1%}", f"{rejected:.1%}"


@threadpool_limits.wrap(1)
def main(description: str, *functions: Callable[[], Table]) -> None:
    """Print the tables that the command line names, or all."""
    tables = {table.__name__: table for table in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", nargs="*", help=f"any of: {', '.join(tables)}")
    names = parser.parse_args().tables or list(tables)
    if unknown := set(names) - set(tables):
        parser.error(f"unknown table {unknown.pop()!r}; choose from {', '.join(tables)}")
    for name in names:
        print(f"\n{tables[name].__doc__}\n")
        for number, row in enumerate(map(tuple, tables[name]())):
            print("| " + " | ".join(map(str, row)) + " |", flush=True)
            if not number:
                print("|" + "---|" * len(row))


if __name__ == "__main__":
    main(__doc__, counts, bitstrings, family, intervals)
