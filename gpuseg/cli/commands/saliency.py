"""`gpuseg saliency`."""

from pathlib import Path
from typing import Annotated

import typer

from gpuseg.cli.commands.app import DeviceName, app
from gpuseg.cli.devices import describe_device
from gpuseg.cli.terminal import print_result
from gpuseg.errors import OutputError


@app.command()
def saliency(
    source: Annotated[Path, typer.Argument(metavar="IMAGE", help="An image file.")],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="The grayscale image to write.")
    ],
    device_name: DeviceName = "auto",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace FILE even if it is not a saliency map.")
    ] = False,
) -> None:
    """Write an image's saliency map, by Itti's method."""
    from gpuseg.algorithms.saliency import saliency_map
    from gpuseg.backend import select_backend
    from gpuseg.cli.saliency_file import write_saliency_map
    from gpuseg.io.files import translate_write_errors
    from gpuseg.io.images import read_image

    image = read_image(source)
    with translate_write_errors(output):
        if output.exists() and output.samefile(source):
            raise OutputError(f"writing to {output} would replace the input")
    device = select_backend(device_name).device
    with device.activate():
        values = device.to_host(saliency_map(device.adopt(image)))
    write_saliency_map(output, (255 * values).round().astype("uint8"), overwrite)
    print_result(f"Wrote {output}, on {describe_device(device_name)}")
