"""The sections of `scripts/benchmark.py`. Each has `run(quick: bool) -> Iterator[Row]`."""
