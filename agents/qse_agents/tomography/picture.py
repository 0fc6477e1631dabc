"""A picture of an estimated state."""

import numpy as np
from matplotlib.figure import Figure

MOST_BARS = 32


def draw(
    state: np.ndarray, interval: tuple[float, float], fidelity: float, rejected: bool
) -> Figure:
    n = len(state).bit_length() - 1
    shown = np.sort(np.argsort(-np.abs(state))[:MOST_BARS])
    sizes, places = np.abs(state[shown]), np.arange(len(shown))
    figure = Figure(figsize=(max(6.4, 0.28 * len(shown)), 5), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    above.bar(places, sizes**2)
    above.set_ylabel("probability")
    known = sizes > 2 * (interval[1] / len(state)) ** 0.5  # The phase of a smaller one is noise.
    below.plot(places[known], np.degrees(np.angle(state[shown][known])), "o")
    below.set(ylabel="phase (degrees)", ylim=(-200, 200), yticks=range(-180, 181, 90))
    below.grid(alpha=0.3)
    below.set_xticks(places, [f"{i:0{n}b}" for i in shown], rotation=90 if n > 3 else 0)
    some = f"; the {len(shown)} largest of {len(state):,}" if len(shown) < len(state) else ""
    below.set_xlabel(f"basis state (qubit 0 rightmost{some})")
    title = f"Estimated state: infidelity {interval[0]:.2g} to {interval[1]:.2g} (95%)\n"
    title += f"fidelity with the device's state {fidelity:.4f}"
    above.set_title(title + ("; the data reject the model" if rejected else ""))
    return figure
