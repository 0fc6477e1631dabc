"""Why a run converges as it does. The functions here take any loss and any path."""

from qse_agents.study.diagnostics.convergence import (
    GradientNoise,
    Loss,
    empirical_rate,
    es_gradient_samples,
    flow_time,
    gradient_variance,
    gradients,
    pl_constant,
    smoothed_hessian,
    wasserstein_distance,
)

__all__ = [
    "GradientNoise",
    "Loss",
    "empirical_rate",
    "es_gradient_samples",
    "flow_time",
    "gradient_variance",
    "gradients",
    "pl_constant",
    "smoothed_hessian",
    "wasserstein_distance",
]
