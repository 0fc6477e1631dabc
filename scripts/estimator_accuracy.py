"""Measure the state estimators' errors, and print the tables of the manual."""

import argparse
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from qse_agents import evaluate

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
    """Bitstrings, Haar states, 1e5 shots: mean infidelity over the limit (d-1)/N."""
    yield "Qubits", "Runs", "`mle`", "`pauli`"
    for n, runs in {1: 200, 2: 100, 3: 50, 4: 25, 5: 15}.items():
        keywords = {"n_qubits": n, "readout": "bitstring"}
        ratios = (over_limit("QSE-Haar-v0", agent, runs, **keywords) for agent in ("mle", "pauli"))
        yield n, runs, *map(mean, ratios)


def family() -> Table:
    """`mle` on QSE-GHZ-v0, counts only, 1e6 shots: mean infidelity over the limit (2n+1)²/4N."""
    yield "Qubits", "Runs", "Mean", "Worst run"
    for n, runs in {3: 100, 4: 60, 6: 40, 8: 30, 10: 20, 12: 12}.items():
        ratios = over_limit("QSE-GHZ-v0", "mle", runs, n_qubits=n, shots=10**6)
        yield n, runs, mean(ratios), f"{ratios.max():.1f}"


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
    main(__doc__, counts, bitstrings, family)
