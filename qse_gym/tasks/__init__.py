"""A task is a hidden instance, a way to measure it, and the true error of an estimate."""
