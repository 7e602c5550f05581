"""From what a user typed to the values of a spec."""

from pathlib import Path
from typing import Any

from ebm_tasks.errors import InputError
from ebm_tasks.io import spec_files
from flows import presets


def values(
    spec: str | None, changes: list[str] | None, data: dict[str, Any] | None = None
) -> spec_files.Values:
    """A spec file or a preset, then the keys that describe data files, then each ``--set``."""
    found = spec_files.read_values(presets.find(spec)) if spec else {}
    if data is not None:
        found = _without_simulation(found) | spec_files.tidy({"data": data}, Path())
    changed = spec_files.parse_settings(changes or ())
    if data is not None and "data.povm" not in found | changed:
        raise InputError(
            "Say what was measured: --povm computational, tetrahedral, pauli or a file of effects."
        )
    return spec_files.changed(found, changed)


def _without_simulation(found: spec_files.Values) -> spec_files.Values:
    """The spec of a simulated state lends data only its way of learning."""
    if not any(key.startswith("state.") for key in found):
        return found
    own = ("state.", "measure.", "track")
    return {key: value for key, value in found.items() if not key.startswith(own)}
