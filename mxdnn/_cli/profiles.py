"""Where a call's time goes: as totals by operator, and as a trace."""

import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._control import Profile, profile
from .._native.context import ProfileStep
from .console import table

_PROFILES = 5


def fastest_profile(call: Callable[[], object]) -> Profile:
    profiles = []
    for _ in range(_PROFILES):
        with profile() as recorded:
            call()
        profiles.append(recorded)
    return min(profiles, key=lambda recorded: _seconds(recorded.steps))


def totals_by_operator(recorded: Profile) -> list[str]:
    """The lines of a table, with the costliest operator first."""
    groups = defaultdict[str, list[ProfileStep]](list)
    for step in recorded.steps:
        groups[step.op + " (in NumPy)" * (step.impl == "numpy")].append(step)
    ranked = sorted(groups.items(), key=lambda group: -_seconds(group[1]))
    total = _seconds(recorded.steps) or 1
    rows = [
        (
            op,
            str(len(steps)),
            f"{1e3 * _seconds(steps):.3f}",
            f"{100 * _seconds(steps) / total:.1f}",
        )
        for op, steps in (*ranked, ("total", recorded.steps))
    ]
    return table([("operator", "steps", "ms", "%"), *rows], "<>>>")


def write_trace(recorded: Profile, title: str, path: Path) -> None:
    """In Chrome's Trace Event Format. A profile holds only durations, so steps lie end to end."""
    track = {"pid": 1, "tid": 1}
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "process_name", "args": {"name": title}, **track}
    ]
    start = 0  # in whole nanoseconds, or rounding would make neighbours overlap
    for step in recorded.steps:
        length = max(round(1e9 * step.seconds), 0)
        details = {"node": step.node, "kernel": step.impl, "fallback reason": step.reason}
        events.append(
            {"ph": "X", "name": step.op, "ts": start / 1e3, "dur": length / 1e3, **track}
            | {"args": {key: value for key, value in details.items() if value}}
        )
        start += length + 1
    path.write_text(json.dumps({"traceEvents": events}), encoding="utf-8")


def _seconds(steps: list[ProfileStep]) -> float:
    return sum(step.seconds for step in steps)
