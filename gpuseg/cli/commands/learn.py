"""`gpuseg learn`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpuseg.cli.commands.app import DeviceName, app
from gpuseg.cli.devices import describe_device
from gpuseg.cli.exit_status import PARTIAL
from gpuseg.cli.progress import show_progress
from gpuseg.cli.terminal import format_count, print_message, print_result
from gpuseg.errors import InputError, OutputError

if TYPE_CHECKING:
    from gpuseg.models import Model

_MAX_BAR_LENGTH = 30


@app.command()
def learn(
    images: Annotated[
        Path, typer.Argument(metavar="IMAGES", help="A directory of images of one category.")
    ],
    masks: Annotated[
        Path, typer.Argument(metavar="MASKS", help="A directory of masks with the same stems.")
    ],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="MODEL", help="The model file to write.")
    ],
    ica: Annotated[
        bool, typer.Option("--ica", help="Model the features' independent components.")
    ] = False,
    device: DeviceName = "auto",
) -> int:
    """Learn a category of objects from masked images, and show each feature's relevance."""
    from gpuseg.io.files import translate_write_errors, write_bytes_atomically
    from gpuseg.io.model_file import is_model_file
    from gpuseg.io.run.lock import lock_file
    from gpuseg.io.run.ownership import refuse_modified
    from gpuseg.io.sources.stills import pair_with_masks
    from gpuseg.models import load_model
    from gpuseg.pipeline.stills import learn_from_files

    pairs = pair_with_masks(images, masks)
    with translate_write_errors(output):
        if output.is_dir():
            raise OutputError(f"output {output} is a directory, expected a model file")
        if output.exists() and output.stat().st_size and not is_model_file(output):
            raise OutputError(f"{output} exists and is not a model: choose another name")
    model = learn_from_files(pairs, ica, device, show_progress)
    plot_path, plot = output.with_name(f"{output.name}.densities.svg"), _render_plot(model)
    with lock_file(output):
        replaceable_plots = [b"", plot]
        with suppress(InputError):  # There is no earlier model, or it is damaged.
            replaceable_plots.append(_render_plot(load_model(output)))
        model.save(output)
        try:
            with translate_write_errors(plot_path):
                if plot_path.is_file() and plot_path.read_bytes() not in replaceable_plots:
                    refuse_modified([plot_path])
            write_bytes_atomically(plot_path, plot)
        except OutputError as error:
            print_message(f"error: {error}; the model is kept in {output}")
            return PARTIAL
    _print_table(_rank_features(model), model.weights)
    print_result(f"Learned from {format_count(len(pairs), 'image')}, on {describe_device(device)}")
    print_result(f"Model: {output}")
    print_result(f"Densities: {plot_path}")
    return 0


def _rank_features(model: "Model") -> dict[str, float]:
    return dict(sorted(model.relevance.items(), key=lambda item: -item[1]))


def _render_plot(model: "Model") -> bytes:
    from gpuseg.io.density_plot import Densities, render_density_plot

    return render_density_plot(
        [
            Densities(f"{name}: {relevance:.3f}", *model.densities(name))
            for name, relevance in _rank_features(model).items()
        ]
    )


def _print_table(ranking: dict[str, float], weights: dict[str, float]) -> None:
    width, max_relevance = max(map(len, weights)), max(ranking.values())
    print_result(f"{'feature':{width}}  weight  relevance")
    for name, relevance in ranking.items():
        bar = "#" * round(_MAX_BAR_LENGTH * relevance / max_relevance)
        print_result(f"{name:{width}}  {weights[name]:6.2f}  {relevance:9.3f}  {bar}".rstrip())
    for name in (name for name in weights if name not in ranking):
        print_result(f"{name:{width}}  {weights[name]:6.2f}")
