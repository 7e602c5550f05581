"""The options that describe data files, which ``learn`` and ``sweep`` share."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial, wraps
from typing import Annotated, Any

from typer import Option

_unsaid = partial(Option, rich_help_panel="What the file does not say")


@dataclass(frozen=True)
class DataOptions:
    povm: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE", help="computational, tetrahedral, pauli, or a file of effects."
        ),
    ] = None
    lattice: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="chain, ring, grid:5x5, torus:6x6 or edges:FILE. Left out: complete, no geometry.",
        ),
    ] = None
    labels: Annotated[
        str | None,
        Option(metavar="Z+,Z-,X+,..", help="What the file's codes stand for, in ascending order."),
    ] = None
    array: Annotated[
        str | None, _unsaid(metavar="NAME", help="Which array, JSON key or zipped file.")
    ] = None
    bases: Annotated[
        list[str] | None,
        _unsaid(metavar="FILE", help="The letters X, Y, Z, or the unitaries. May be repeated."),
    ] = None
    bit_order: Annotated[
        str | None,
        _unsaid(metavar="left|right", help="Where site 0 stands in a string. Qiskit: right."),
    ] = None
    counts: Annotated[
        str | None,
        _unsaid(metavar="COLUMN", help="Of counts: a name, a number, first, last or no."),
    ] = None
    transposed: Annotated[bool | None, _unsaid(help="Whether a row is a site.")] = None
    drop_lost: Annotated[
        bool | None, _unsaid("--drop-lost", help="Leave out shots with an empty or NaN site.")
    ] = None
    settings: Annotated[
        str | None,
        _unsaid(
            metavar="auto|independent|random|fixed", help="How bases or unitaries were chosen."
        ),
    ] = None
    readout: Annotated[
        list[str] | None,
        _unsaid(
            metavar="RATES|FILE",
            help="0.03; 0.02,0.05 for 0->1 and 1->0; a file of rates; "
            "or calibration shots ZEROS,ONES.",
        ),
    ] = None

    def given(self) -> dict[str, Any]:
        """As keys of a spec's ``[data]``."""
        return {key: value for key, value in asdict(self).items() if value not in (None, [])}


def with_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `DataOptions` in place of the command's parameter `data`."""
    fields = inspect.signature(DataOptions).parameters
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        parameters += fields.values() if parameter.name == "data" else [parameter]

    @wraps(command)
    def gathering(**arguments: Any) -> None:
        data = DataOptions(**{name: arguments.pop(name) for name in fields})
        command(data=data, **arguments)

    gathering.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    )
    return gathering
