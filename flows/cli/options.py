"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

SpecName = Annotated[str, Argument(metavar="SPEC", help="A TOML file, or the name of a preset.")]
Folder = Annotated[Path, Argument(metavar="FOLDER", help="The folder of a run or of a sweep.")]
Out = Annotated[
    Path | None,
    Option(metavar="FOLDER", help="Where results go. Left out: a folder of their own in runs/."),
]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a key of the spec, as in state.beta=inf."),
]
Cluster = Annotated[
    str | None,
    Option(metavar="FILE|ADDRESS", help="A cluster file or a Dask scheduler. Left out: this host."),
]
DryRun = Annotated[
    bool, Option("--dry-run", help="Print the tasks, job scripts and disk needed; run nothing.")
]
Over = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUES", help="As in state.beta=1,2,inf or state.g=0.5:2:0.25."),
]
Json = Annotated[bool, Option("--json", help="Print JSON, for programs.")]
