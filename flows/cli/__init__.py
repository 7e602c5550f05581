"""The ``ebm-tomo`` command. Commands import the science late, so that ``--help`` is quick."""

import sys

import typer

from ebm_tasks.errors import TomographyError
from flows.cli import looking, probing, running, using

app = typer.Typer(
    help="Quantum state tomography with energy-based models. Try: ebm-tomo run quick",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (running.run, running.learn, running.sweep, running.simulate, probing.probe):
    app.command(rich_help_panel="Compute")(command)
# An observable may begin with a minus sign.
app.command(rich_help_panel="Use a model", context_settings={"ignore_unknown_options": True})(
    using.estimate
)
app.command(rich_help_panel="Use a model")(using.sample)
for viewer in (looking.presets, looking.status, looking.ui):
    app.command(rich_help_panel="Look")(viewer)


def main() -> None:
    try:
        app(prog_name="ebm-tomo")
    except TomographyError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: out of memory. Use fewer shots or walkers, or a larger machine.")
