import numpy as np

from gpuseg.algorithms.flow import FlowPyramid
from support.operations import (
    IDENTITY_MOTION,
    apply_motion,
    make_grid,
    make_translation,
    motion_to_flow,
    render_texture,
)

HEIGHT, WIDTH = 96, 112
POSITIONS = make_grid(HEIGHT, WIDTH)


def compute_flow(backend, colors, previous, motions):
    """Compute the flow through a captured graph, as the tracker does."""
    to_device = backend.device.adopt
    pyramid, motions = (
        FlowPyramid(backend, len(colors), HEIGHT, WIDTH),
        to_device(np.array(motions)),
    )
    launch_graph = backend.device.capture_graph(lambda: pyramid.update(motions))
    pyramid.color[...], pyramid.previous[...] = (
        to_device(np.array(colors)),
        to_device(np.array(previous)),
    )
    launch_graph()
    return backend.device.to_host(pyramid.flow)


def compute_errors(flow, motion):
    """Return the endpoint errors in canvas pixels."""
    return 2 * np.linalg.norm(flow - motion_to_flow(motion, *flow.shape[:2], 2), axis=-1)


def test_flow_recovers_large_motions_and_larger_ones_from_a_prediction(backend):
    rotation = np.float32([[1.05, -0.08, 3], [0.08, 1.05, -9]])
    motions = [make_translation(14.5, -11), rotation, make_translation(-37, 5)]
    predictions = [
        [IDENTITY_MOTION, IDENTITY_MOTION],
        [IDENTITY_MOTION, IDENTITY_MOTION],
        [make_translation(-30, 0), IDENTITY_MOTION],
    ]
    colors = [render_texture(apply_motion(motion, POSITIONS)) for motion in motions]
    flows = compute_flow(backend, colors, [render_texture(POSITIONS)] * 3, predictions)
    for flow, motion in zip(flows, motions, strict=True):
        origins = apply_motion(motion, POSITIONS)[::2, ::2]
        was_in_view = ((origins > 4) & (origins < (WIDTH - 4, HEIGHT - 4))).all(axis=-1)
        assert np.quantile(compute_errors(flow, motion)[was_in_view], 0.95) < 0.6


def test_flow_separates_foreground_and_background_motion_near_the_contour(backend):
    foreground_motion, background_motion = make_translation(-4, 2), make_translation(3, -1)

    def compute_radius(positions):
        return np.linalg.norm(positions - (44, 46), axis=-1)

    def draw_scene(foreground_origins, background_origins):
        is_foreground = compute_radius(foreground_origins)[..., None] < 24
        return np.where(
            is_foreground,
            render_texture(foreground_origins, seed=1),
            render_texture(background_origins),
        )

    foreground_origins, background_origins = (
        apply_motion(foreground_motion, POSITIONS),
        apply_motion(background_motion, POSITIONS),
    )
    current, previous = (
        draw_scene(foreground_origins, background_origins),
        draw_scene(POSITIONS, POSITIONS),
    )
    (flow,) = compute_flow(backend, [current], [previous], [[IDENTITY_MOTION, IDENTITY_MOTION]])
    foreground = compute_radius(foreground_origins) < 21
    background = (
        np.minimum(compute_radius(foreground_origins), compute_radius(background_origins)) > 27
    )
    assert np.mean(compute_errors(flow, foreground_motion)[foreground[::2, ::2]] < 1) > 0.85
    assert np.mean(compute_errors(flow, background_motion)[background[::2, ::2]] < 1) > 0.85
