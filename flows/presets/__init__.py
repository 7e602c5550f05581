"""Ready-made specs. Each is a TOML file here, whose first line is a comment that describes it."""

import difflib
from pathlib import Path

from ebm_tasks.errors import InputError

_FILES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def descriptions() -> dict[str, str]:
    lines = {name: path.read_text(encoding="utf-8").splitlines() for name, path in _FILES.items()}
    return {name: text[0].removeprefix("# ") for name, text in lines.items()}


def find(spec: str) -> Path:
    """The file that `spec` names: the user's own if there is one, else a preset."""
    if (own := Path(spec).expanduser()).exists() and not own.is_dir():
        return own
    if spec.lower() in _FILES:
        return _FILES[spec.lower()]
    close = difflib.get_close_matches(own.stem.lower(), _FILES, n=1)
    advice = f"Did you mean {close[0]}?" if close else "`ebm-tomo presets` lists them."
    raise InputError(f"{spec} is neither a spec file nor a preset. {advice}")
