"""The two log formats of version 1, as records of today's format."""

import math
from typing import Any


def from_table(record: dict[str, Any]) -> dict[str, Any]:
    entries = [
        {
            "id": number,
            "setting": [math.radians(angle) for angle in told["angles_deg"]],
            "shots": 0,  # A table counts for a fixed time, and the number of pairs is not known.
            "counts": [int(count) for count in told["counts"]],
        }
        for number, told in enumerate(record["evaluations"])
    ]
    return {"experiment": {"route": "table", **record["settings"]}, "entries": entries}


def from_tomography(record: dict[str, Any]) -> dict[str, Any]:
    settings = dict(record["settings"])
    entries = [
        {"note": "budget", "value": settings.pop("shots")},
        {"note": "pending", "value": record["pending"]},
    ]
    for number, (angles, counts) in enumerate(zip(record["angles"], record["counts"], strict=True)):
        entries.append({"id": number, "setting": angles, "shots": sum(counts), "counts": counts})
    experiment = {"route": "tomography", **settings, **record["source"]}
    return {"experiment": experiment, "entries": entries}
