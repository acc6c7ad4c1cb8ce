"""A workload that calls every backend operation, on a GPU and in NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseg.algorithms.clustering import run_lloyd
from gpuseg.algorithms.saliency import compute_canvas_saliency, compute_image_saliency
from gpuseg.backend import Array, Backend
from gpuseg.backend.protocol.cohesion import COMPONENT_CELLS
from gpuseg.backend.protocol.frames import VideoSpec
from gpuseg.backend.protocol.levelset import CELL_SIZE
from gpuseg.backend.protocol.stills import MAX_GEODESIC_DISTANCE
from gpuseg.demo.scene import render_clip
from gpuseg.doctor.comparison import BackendComparison, OperationResult
from gpuseg.doctor.frames import convert_to_nv12
from gpuseg.frame import Frame
from gpuseg.geometry import Box
from gpuseg.tracking.buffers import StepBuffers
from gpuseg.tracking.config import TrackerConfig
from gpuseg.tracking.initialization import initialize_objects
from gpuseg.tracking.step import EVOLUTION_RULE, TrackingStep

# Neither side is a multiple of a block's, so that the kernels' bounds checks are exercised.
_FRAME_SHAPE = (138, 246)
_OBJECT_IDS = [1, 2]


def check_operations(gpu: Backend) -> dict[str, OperationResult]:
    """Compare each operation of `gpu` with NumPy's. The keys are `topic.operation`."""
    comparison = BackendComparison(gpu)
    (first, mask), _, (image, _) = render_clip(_FRAME_SHAPE, 3)
    frame = convert_to_nv12(image)
    buffers = _run_tracker_step(comparison.backend, convert_to_nv12(first), mask, frame)
    _run_image_operations(comparison.backend, image[None], mask[None], frame)
    _run_canvas_operations(comparison.backend, buffers)
    _run_rare_tracker_cases(comparison.backend, buffers)
    _compare_frame_operations(comparison, frame, buffers)

    def run_kmeans(backend: Backend) -> list[Array]:
        pixels = backend.clustering.gather_pixels(image=backend.device.adopt(image[None]))
        seeds = image[::23, 100].astype(np.float32)
        clusters = run_lloyd(backend, pixels, _FRAME_SHAPE, seeds, max_iter=2)
        return [clusters.labels, clusters.centers]

    comparison.compare_results("clustering.gather_pixels", run_kmeans)
    return comparison.results


def _run_tracker_step(
    backend: Backend, first: Frame, mask: NDArray[np.bool_], second: Frame
) -> StepBuffers:
    # The two halves of the mask are two objects that touch, which one of the cues needs.
    is_right = np.arange(mask.shape[1]) > np.nonzero(mask)[1].mean()
    labels = (mask * (1 + is_right)).astype(np.uint8)
    step = TrackingStep(backend, TrackerConfig(), [VideoSpec(second.shape, len(_OBJECT_IDS))])
    step.buffers.state.restore(initialize_objects(backend, step.config, first, labels, _OBJECT_IDS))
    step.transfer.upload([second])
    step.run()
    return step.buffers


def _run_image_operations(backend: Backend, images: Array, masks: Array, frame: Frame) -> None:
    _, height, width = masks.shape
    compute_image_saliency(backend, images)
    compute_canvas_saliency(backend, images, 0)
    backend.palette.count_colors(image=images, mask=masks, counts=np.zeros((1, 8, 8, 8), np.int64))
    backend.palette.sum_colors(image=images, mask=None, sums=np.zeros((1, 8, 8, 8, 4), np.int64))
    enlarged = np.zeros((1, 2 * height, 2 * width, 3), np.uint8)
    backend.palette.cut_out(
        image=images, mask=masks, fill=np.full((1, 3), 128, np.uint8), canvas=enlarged
    )

    luma, u, v = (plane[None].copy() for plane in frame.planes)
    backend.regions.convert_yuv(
        luma=luma,
        u=u,
        v=v,
        conversion=frame.get_conversion_matrix()[None],
        rgb=np.zeros_like(images),
    )
    backend.regions.number_regions(
        labels=images[..., 1] // 32, regions=np.zeros(masks.shape, np.int32)
    )
    backend.regions.sum_outline_contrast(
        image=images, mask=masks, moments=np.zeros((1, 3, 3), np.int64)
    )

    phi, force = np.where(masks, np.float32(1), np.float32(-1)), _allocate(*masks.shape)
    sums = np.zeros((1, 2, 4), np.int64)
    is_active = np.zeros((1, -(-height // CELL_SIZE), -(-width // CELL_SIZE)), bool)
    backend.levelset.sum_regions(image=images, phi=phi, sums=sums)
    backend.levelset.compute_region_force(image=images, sums=sums, force=force)
    backend.levelset.activate_cells(phi=phi, force=force, mu=EVOLUTION_RULE.mu, is_active=is_active)
    backend.levelset.evolve_cells(
        phi=phi, force=force, rule=EVOLUTION_RULE, horizon=4.0, is_active=is_active
    )
    backend.saliency.halve_plane(plane=force, result=_allocate(1, height // 2, width // 2))


def _run_canvas_operations(backend: Backend, buffers: StepBuffers) -> None:
    planes, shape = buffers.evidence, buffers.evidence.shape
    backend.stills.resample_planes(planes=planes, resampled=_allocate(len(planes), 45, 150))
    backend.stills.mix_planes(
        planes=planes, matrix=np.array([[0.5, 2], [-1, 3]], np.float32), mixed=_allocate(*shape)
    )
    ranges = np.array([[-8, 8], [-2, 5]], np.float32)
    backend.stills.quantize_planes(planes=planes, ranges=ranges, levels=np.zeros(shape, np.uint8))
    distance = np.where(buffers.phi > 0, np.float32(0), np.float32(MAX_GEODESIC_DISTANCE))
    backend.stills.sweep_distances(
        color=buffers.canvas.color, floor=4.0, step_cost=0.5, rounds=2, distance=distance
    )
    template_image, score = buffers.prompt_view, _allocate(*shape)
    backend.presence.match_template(
        color=buffers.canvas.color,
        fit=planes,
        template_image=template_image,
        span=(41.0, 29.0),
        score=score,
    )


def _run_rare_tracker_cases(backend: Backend, buffers: StepBuffers) -> None:
    """Two operations change nothing on an ordinary frame."""
    backend.lighting.estimate_lighting(
        image=buffers.canvas.sampled // 2,
        previous=buffers.previous,
        motions=buffers.motions,
        is_searching=buffers.status.is_searching,
        exposure=buffers.exposure,
        shade=buffers.shade,
    )
    foreground, flow = np.zeros_like(buffers.foreground), np.zeros_like(buffers.pyramid.flow)
    foreground[:, 8:56, 8:56] = foreground[:, 80:104, 80:104] = 1
    flow[:, 36:, 36:] = 1  # The smaller component moves away from the larger.
    scores, weights = np.full((2, len(flow), COMPONENT_CELLS, COMPONENT_CELLS), 0.4, np.float32)
    backend.cohesion.score_outliers(
        flow=flow, foreground=foreground, outlier_scores=scores, outlier_weights=weights
    )


def _compare_frame_operations(
    comparison: BackendComparison, frame: Frame, buffers: StepBuffers
) -> None:
    last_windows = buffers.window_state.last_windows

    def open_transfer(backend: Backend) -> Any:
        transfer = backend.frames.open_transfer(specs=[VideoSpec(frame.shape, len(_OBJECT_IDS))])
        transfer.upload([frame])
        return transfer

    def get_layout(backend: Backend) -> list[Array]:
        transfer = open_transfer(backend)
        transfer.download(_OBJECT_IDS)
        return [transfer.videos, transfer.frame_shapes]

    def sample_windows(backend: Backend) -> list[Array]:
        transfer, adopt = open_transfer(backend), backend.device.adopt
        windows, canvas = adopt(last_windows), adopt(np.zeros_like(buffers.canvas.sampled))
        backend.frames.sample_windows(
            frames=transfer.frames, videos=transfer.videos, windows=windows, canvas=canvas
        )
        transfer.download(_OBJECT_IDS)
        return [canvas]

    def paint_labels(backend: Backend) -> list[Array]:
        transfer = open_transfer(backend)
        inputs = buffers.phi, last_windows, buffers.status.ids, buffers.edge_models
        phi, windows, ids, edge_models = map(backend.device.adopt, inputs)
        backend.frames.paint_labels(
            phi=phi, windows=windows, ids=ids, edge_models=edge_models, transfer=transfer
        )
        return [transfer.download(_OBJECT_IDS).labels[0][Box(*last_windows[0]).slices]]

    comparison.compare_results("frames.open_transfer", get_layout)
    comparison.compare_results("frames.sample_windows", sample_windows)
    comparison.compare_results("frames.paint_labels", paint_labels)


def _allocate(*shape: int) -> NDArray[np.float32]:
    return np.zeros(shape, np.float32)
