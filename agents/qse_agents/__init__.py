"""The agent zoo: evolution strategies, policies and estimators, and the means to compare them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qse_agents.agent import Agent as Agent
    from qse_agents.agent import PolicyAgent as PolicyAgent
    from qse_agents.benchmark import bench as bench
    from qse_agents.calibration.ask_tell import Calibration as Calibration
    from qse_agents.calibration.closed_loop import calibrate as calibrate
    from qse_agents.policies.training import train as train
    from qse_agents.study.launch import run_study as run_study
    from qse_agents.study.results import load_results as load_results
    from qse_agents.tomography.counts import fit_counts as fit_counts
    from qse_agents.tomography.estimation import estimate as estimate
    from qse_agents.tomography.result import Estimate as Estimate
    from qse_agents.tomography.rounds import Tomography as Tomography
    from qse_agents.trials import evaluate as evaluate
    from qse_agents.tuning import tune as tune
    from qse_agents.zoo import make_agent as make_agent

_LAZY = {  # So that `qse --help` waits for none of them.
    "Agent": "qse_agents.agent",
    "bench": "qse_agents.benchmark",
    "Calibration": "qse_agents.calibration.ask_tell",
    "calibrate": "qse_agents.calibration.closed_loop",
    "Estimate": "qse_agents.tomography.result",
    "PolicyAgent": "qse_agents.agent",
    "Tomography": "qse_agents.tomography.rounds",
    "estimate": "qse_agents.tomography.estimation",
    "evaluate": "qse_agents.trials",
    "fit_counts": "qse_agents.tomography.counts",
    "load_results": "qse_agents.study.results",
    "make_agent": "qse_agents.zoo",
    "run_study": "qse_agents.study.launch",
    "tune": "qse_agents.tuning",
    "train": "qse_agents.policies.training",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'qse_agents' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_LAZY[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
