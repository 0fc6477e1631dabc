"""Print how close agents come to the physical limit on GHZ states of many qubits."""

import argparse
import time

from qse_agents import evaluate

SEED = 2027


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", nargs="+", default=["mle", "bayes", "es"])
    parser.add_argument("--qubits", nargs="+", type=int, default=[50, 100])
    parser.add_argument("--shots", type=int, default=10**7)
    parser.add_argument("--episodes", type=int, default=8)
    options = parser.parse_args()
    print("| Agent | Qubits | Mean infidelity | Over the limit | Worst | CPU seconds an episode |")
    print(f"|{'---|' * 6}")
    for agent in options.agents:
        for n in options.qubits:
            start = time.process_time()
            how = {"episodes": options.episodes, "n_qubits": n, "shots": options.shots}
            errors = evaluate("QSE-GHZ-v0", agent, seed=SEED, **how).errors
            ratios = errors / ((2 * n + 1) ** 2 / (4 * options.shots))
            spread = ratios.std(ddof=1) / len(ratios) ** 0.5
            print(
                f"| `{agent}` | {n} | {errors.mean():.1e} | {ratios.mean():.2f} ± {spread:.2f} | "
                f"{ratios.max():.2f} | {(time.process_time() - start) / len(errors):.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
