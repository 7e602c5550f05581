"""Time the product beside its peers and baselines, and print Markdown.

    python benchmarks/speed.py                      every part, which takes some hours
    python benchmarks/speed.py kernels peers        some of them
    python benchmarks/speed.py commands --sizes 50x1e6 200x1e5

The peers are in the extras `benchmark` and `dev`. Wall times need an otherwise idle machine.
"""

import argparse
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from timing.clocks import machine, print_tables

PARTS = (
    "recipe",
    "small",
    "commands",
    "families",
    "kernels",
    "peers",
    "chains",
    "simulation",
    "importing",
    "orchestration",
)


def size(text: str) -> tuple[int, int]:
    qubits, shots = text.split("x")
    return int(qubits), int(float(shots))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--sizes", nargs="+", type=size, metavar="QUBITSxSHOTS")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="families, forms or tables")
    parser.add_argument("--learn", nargs="+", metavar="ARGUMENTS", help="of `ebm-tomo learn`")
    parser.add_argument("--data", type=Path, help="a folder with thermal.npz and critical.npz")
    parser.add_argument("--keras-python", default=sys.executable, help="one with TensorFlow")
    parser.add_argument("--keras-seconds", type=float, help="a spin's CPU time, if it is known")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    print(machine())
    for name in options.parts or PARTS:
        part = import_module(f"timing.{name}")
        print(f"\n## {name}\n\n{part.__doc__.strip()}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            print_tables(part.rows(Path(scratch), options))


if __name__ == "__main__":
    main()
