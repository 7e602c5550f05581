"""Many runs that differ in a few parameters. Whatever runs them does this::

    with SweepFolder.claim(out, plan) as sweep:
        for point in sweep.pending():  # or side by side, in threads
            try:
                with sweep.opened(point) as run:
                    pipeline.complete(run, runner)
            except TomographyError as error:
                sweep.fail(point, str(error))
        write_results(sweep)

Points of one `state_key` share their simulated state: one that is opened after another has
called `keep_state`, or has been closed, starts with it.
"""

from ebm_tasks.sweeps.folder import SweepFolder
from ebm_tasks.sweeps.plan import Plan, Point
from ebm_tasks.sweeps.results import write_results

__all__ = ["Plan", "Point", "SweepFolder", "write_results"]
