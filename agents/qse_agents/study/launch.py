"""Run a study into a folder."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from qse_agents.storage import PathLike, locked, read_record, write_record
from qse_agents.study.jobs import Store, digest
from qse_agents.study.plan import StudyPlan, make_plan
from qse_agents.study.results import FORMAT_VERSION, MANIFEST
from qse_agents.study.runner import Tally, run_jobs
from qse_gym.errors import OutputExistsError


def run_study(
    study: PathLike | Mapping[str, Any] | StudyPlan,
    out: PathLike,
    *,
    workers: int | None = None,
    ray: str | None = None,
    progress: Callable[[int], object] | None = None,
) -> Tally:
    """Run the jobs that `out` lacks. `study` is a TOML file, or its content; see `run_jobs`."""
    if not isinstance(study, StudyPlan):
        study = make_plan(study)
    out, design = Path(out), study.design
    _require_own_folder(out, design.name)
    content = {
        "name": design.name,
        "description": design.description,
        "config": study.config,
        "runs": study.runs,
        "jobs": {job.id: job.label for job in study.jobs},
    }
    with locked(out):
        write_record(
            out / MANIFEST, "study", FORMAT_VERSION, {"checksum": digest(content), "study": content}
        )
        return run_jobs(study.jobs, Store(out), workers=workers, ray=ray, progress=progress)


def _require_own_folder(out: Path, name: str) -> None:
    """A study may grow or change in its folder. Another study's report is not replaced."""
    if (out / MANIFEST).exists():
        earlier = name if (out / "jobs").is_dir() else None
        with suppress(ValueError, KeyError):  # A damaged manifest is written anew.
            earlier = read_record(out / MANIFEST, "study", FORMAT_VERSION)["study"]["name"]
        if earlier == name:
            return
        if earlier is not None:
            raise OutputExistsError(f"{out} holds the study {earlier!r}. Choose another folder.")
    if out.is_file() or (any(out.glob("[!.]*")) and not any(out.glob("jobs/*/result.json"))):
        raise OutputExistsError(f"{out} already exists and holds no study. Choose another folder.")
