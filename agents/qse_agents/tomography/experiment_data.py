"""The counts of a qiskit-experiments state tomography."""

from collections import Counter, defaultdict
from typing import Any

from qiskit.result import marginal_distribution
from qiskit_experiments.library.tomography.basis import PauliMeasurementBasis

from qse_gym.errors import InputError

_AXES = "ZXY"  # By the index of `PauliMeasurementBasis`.


def unpacked(data: Any) -> tuple[dict[str, Any], dict[str, Any] | None, Any]:
    """The Pauli counts of an `ExperimentData`, and its calibration counts and target if any."""
    data.block_for_results()
    counts: dict[str, Counter] = defaultdict(Counter)
    calibration: dict[str, Counter] = defaultdict(Counter)
    for datum in data.data():
        facts = datum.get("metadata", {})
        while len(facts.get("composite_metadata", ())) == 1 and "composite_clbits" not in facts:
            facts = facts["composite_metadata"][0]
        if "state_label" in facts:
            calibration[facts["state_label"]].update(datum["counts"])
        elif "m_idx" not in facts or "p_idx" in facts or facts.get("cond_clbits"):
            raise InputError(
                "This ExperimentData is not that of one unconditional state tomography. "
                "Of a parallel or batch experiment, give one of its child_data()."
            )
        else:
            setting = "".join(_AXES[index % 3] for index in reversed(facts["m_idx"]))
            counts[setting].update(marginal_distribution(datum["counts"], facts["clbits"]))
    if not counts:
        raise InputError("This ExperimentData holds no tomography counts. Did its jobs fail?")
    options = _tomography_options(getattr(data.experiment, "analysis", None))
    if not isinstance(
        options.get("measurement_basis") or PauliMeasurementBasis(), PauliMeasurementBasis
    ):
        raise InputError("This tomography has a basis of its own. Give its counts with operators=.")
    return dict(counts), dict(calibration) or None, options.get("target")


def _tomography_options(analysis: Any) -> dict[str, Any]:
    parts = analysis.component_analysis() if hasattr(analysis, "component_analysis") else [analysis]
    found = [dict(part.options.items()) for part in parts if part is not None]
    merged = {} if analysis is None else dict(analysis.options.items())
    return merged | {k: v for options in found for k, v in options.items() if v is not None}
