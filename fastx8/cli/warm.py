"""`fastx8 warm`."""

import fastx8 as fx
from fastx8.cli.output import note


def warm() -> None:
    """Compile all that default settings need, so that no later run waits for it."""
    fx.warm_up()
    note("The kernels are compiled.")
