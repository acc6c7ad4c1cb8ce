"""`gpuseg doctor`."""

from typing import Annotated

import typer

from gpuseg.cli.commands.app import DeviceName, app


@app.command()
def doctor(
    full: Annotated[
        bool,
        typer.Option("--full", help="Also check every operation and decoder, and time the GPU."),
    ] = False,
    device: DeviceName = "auto",
) -> int:
    """Show versions and devices, and check the GPU if there is one."""
    from gpuseg.cli.doctor import run_doctor

    return run_doctor(full, device)
