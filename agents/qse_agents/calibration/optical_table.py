"""A training at a real optical table: counts typed in, kept in a log, and fitted."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qse_agents.estimators.cloner_fit import ClonerFit
from qse_agents.storage import PathLike, read_record, write_record
from qse_gym import checks
from qse_gym.errors import InputError

_KIND, _FORMAT = "table", 1


def parse_counts(line: str) -> list[int]:
    """Four whole numbers with one kind of separator, so that "1,200" is never read as two."""
    separator = next((mark for mark in ";," if mark in line), None)
    words = [word.strip() for word in line.strip().rstrip(";,").split(separator)]
    if len(words) != 4 or not all(word.isdecimal() for word in words):
        raise InputError(f"Expected four whole numbers, such as 73 12 13 2; got {line.strip()!r}.")
    return [int(word) for word in words]


class OpticalTable:
    """A `ClonerFit` whose evaluations are saved to `log` as they come. An existing log is resumed.

    `settings` are keywords of `ClonerFit`. Those of a resumed log need not be repeated.
    """

    def __init__(self, log: PathLike, **settings: Any) -> None:
        self.log = Path(log)
        defaults = {"n_angles": 2, "asymmetry": 0.0, "reach_deg": 30.0, "seed": 0}
        self.settings: dict[str, Any] = defaults | settings
        self.evaluations: list[dict[str, list[float]]] = []
        if self.log.exists():
            record = read_record(self.log, _KIND, _FORMAT)
            try:
                self.settings, self.evaluations = record["settings"], record["evaluations"]
                self._replay()
            except (KeyError, TypeError, ValueError) as error:
                raise InputError(f"{log} is damaged: {error!r}.") from error
            for key, value in settings.items():
                if value != (stored := self.settings.get(key)):
                    raise InputError(f"{log} was begun with {key}={stored}, not {value}.")
        else:
            self._replay()

    def ask(self) -> list[float]:
        """The next angles, to a tenth of a degree."""
        return self.fit.ask().round(1).tolist()

    def tell(self, angles_deg: Sequence[float], counts: Sequence[int]) -> None:
        """Add the counts par-par, par-perp, perp-par and perp-perp measured at `angles_deg`."""
        self.fit.tell(angles_deg, counts)
        told = {"angles_deg": list(map(float, angles_deg)), "counts": list(map(float, counts))}
        self.evaluations.append(told)
        self.save()

    def undo(self) -> list[float]:
        """Drop the last evaluation, and return its angles."""
        if not self.evaluations:
            raise InputError("There is nothing to undo.")
        angles = self.evaluations.pop()["angles_deg"]
        self._replay()
        self.save()
        return angles

    def save(self) -> None:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        content = {"settings": self.settings, "evaluations": self.evaluations}
        write_record(self.log, _KIND, _FORMAT, content)

    def _replay(self) -> None:
        self.settings["seed"] = checks.whole("seed", self.settings["seed"], 0)
        self.fit = ClonerFit(**self.settings)
        for evaluation in self.evaluations:
            self.fit.tell(**evaluation)
