"""From tallies to a state: the likelihood, its fit, the error bar, and `estimate`."""
