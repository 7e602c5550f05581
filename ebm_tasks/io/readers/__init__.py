"""Users' files of shots and of effects. What a file does not settle is asked for, not guessed."""

from ebm_tasks.io.readers.effects import read_povm
from ebm_tasks.io.readers.files import read_shots

__all__ = ["read_povm", "read_shots"]
