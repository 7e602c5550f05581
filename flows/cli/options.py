"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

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

_FILE: dict[str, Any] = {"rich_help_panel": "What the file does not say"}
Array = Annotated[
    str | None, Option(metavar="NAME", help="Which array, JSON key or zipped file.", **_FILE)
]
Bases = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="The letters X, Y, Z, or the unitaries. May be repeated.", **_FILE),
]
BitOrder = Annotated[
    str | None,
    Option(metavar="left|right", help="Where site 0 stands in a string. Qiskit: right.", **_FILE),
]
Counts = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Of counts: a name, a number, first, last or no.", **_FILE),
]
Transposed = Annotated[bool | None, Option(help="Whether a row is a site.", **_FILE)]
DropLost = Annotated[
    bool | None, Option("--drop-lost", help="Leave out shots with an empty or NaN site.", **_FILE)
]
Design = Annotated[
    str | None,
    Option(
        "--settings",
        metavar="auto|independent|random|fixed",
        help="How bases or unitaries were chosen.",
        **_FILE,
    ),
]
Readout = Annotated[
    list[str] | None,
    Option(
        metavar="RATES|FILE",
        help="0.03; 0.02,0.05 for 0->1 and 1->0; a file of rates; or calibration shots ZEROS,ONES.",
        **_FILE,
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON, for programs.")]
