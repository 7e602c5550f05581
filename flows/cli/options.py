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
Settings = Annotated[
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
Povm = Annotated[
    str | None,
    Option(metavar="NAME|FILE", help="computational, tetrahedral, pauli, or a file of effects."),
]
Lattice = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="chain, ring, grid:5x5, torus:6x6 or edges:FILE. Left out: complete, no geometry.",
    ),
]
Labels = Annotated[
    str | None,
    Option(metavar="Z+,Z-,X+,..", help="What the file's codes stand for, in ascending order."),
]
Array = Annotated[str | None, Option(metavar="NAME", help="Which array of an .npz file.")]
Json = Annotated[bool, Option("--json", help="Print JSON, for programs.")]
