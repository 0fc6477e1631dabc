"""EvoTorch, imported without its log lines and warnings.

It takes seconds to load, so the strategies import it when a run starts. It ranks tied scores by
position, and counts tie often, so the strategies bring their own weights.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["CMAES", "ClipUp", "Problem", "distributions", "silent"]


@contextmanager
def silent() -> Iterator[None]:
    """Hold back EvoTorch's log lines and warnings."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="evotorch")
            yield
    finally:
        logging.disable(before)


with silent():
    from evotorch import Problem, distributions
    from evotorch.algorithms import CMAES
    from evotorch.optimizers import ClipUp
