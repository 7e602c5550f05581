"""Where results go without ``--out``.

A folder is named after what decides its results: the same command resumes, and no other collides.
"""

import hashlib
import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ebm_tasks.inputs import Inputs
    from ebm_tasks.sweeps import Plan


def of_run(source: str, inputs: "Inputs") -> Path:
    spec = inputs.spec.model_dump_json(
        exclude={"track": True, "data": {"path", "bases", "readout"}}
    )
    return _named(Path(source).stem, (spec, inputs.facts()))


def of_sweep(source: str, plan: "Plan") -> Path:
    identity = sorted(plan.fixed.items()), sorted(plan.points[0].parameters)
    return _named(f"{Path(source).stem}-sweep", identity)


def _named(stem: str, identity: object) -> Path:
    safe = re.sub(r"[^\w.-]+", "-", stem)[:60].lstrip(".-")
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:8]
    return Path("runs", f"{safe}-{digest}")
