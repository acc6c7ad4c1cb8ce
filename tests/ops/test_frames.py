from dataclasses import replace

import numpy as np
import pytest

from gpuseg.backend import select_backend
from gpuseg.backend.protocol.frames import VideoSpec
from gpuseg.frame import Frame
from support.images import make_noise_image
from support.operations import (
    SHAPES,
    assert_close,
    compute_window_mean,
    draw_integers,
    draw_uniform,
    make_grid,
    make_output,
    resize_bilinear,
    run_operation,
    sample_bilinear,
)

HEIGHT, WIDTH = 45, 67
EMPTY_EXTENT = [0, 2**31 - 1, 2**31 - 1, 0, 0]
# The whole frame, two opposite corners, one pixel, and a window starting between chroma samples.
WINDOWS = np.int32([[0, 0, 67, 45], [0, 0, 9, 40], [40, 30, 27, 15], [66, 44, 1, 1], [7, 5, 50, 9]])
RED_AND_BLUE = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}

# Each makes planes of HEIGHT x WIDTH as views of one square of bytes, on the host or on a device.
LAYOUTS = {
    "rgb": lambda s: (s.ravel()[: 45 * 67 * 3].reshape(45, 67, 3),),
    "rgb pitched": lambda s: (s.reshape(-1, 80, 3)[1:46, 3:70],),
    "bgra": lambda s: (s.reshape(-1, 80, 4)[:45, :67, 2::-1],),
    "rgb planar": lambda s: (s.reshape(3, 80, -1)[:, :45, :134:2].transpose(1, 2, 0),),
    "rgb rotated": lambda s: (s.reshape(-1, 80, 3)[:67, :45].transpose(1, 0, 2)[::-1],),
    "444": lambda s: (s[:45, :67], s[50:95, :67], s[100:145, :67]),
    "422 packed": lambda s: (s[:45, :134:2], s[:45, 1:136:4], s[:45, 3:136:4]),
    "440": lambda s: (s[:45, :67], s[50:73, :67], s[100:123, :67]),
    "420": lambda s: (s[:45, :67], s[50:73, :34], s[100:123, :34]),
    "420 rotated": lambda s: tuple(
        plane.T[:, ::-1] for plane in (s[:67, :45], s[70:104, :23], s[110:144, :23])
    ),
    "nv12": lambda s: (s[:45, :67], s[45:68, :68:2], s[45:68, 1:68:2]),
}


def sample_windows(backend, frame, windows, size):
    transfer = backend.frames.open_transfer(specs=[VideoSpec(frame.shape, len(windows))])
    canvas = backend.device.adopt(make_output(len(windows), *size, 3, dtype=np.uint8).initial)
    transfer.upload([frame])
    windows = backend.device.adopt(np.int32(windows))
    backend.frames.sample_windows(
        frames=transfer.frames, videos=transfer.videos, windows=windows, canvas=canvas
    )
    return backend.device.to_host(canvas)


def convert_to_rgb(yuv, matrix, full_range):
    """Convert `yuv` by inverting the RGB to YUV formulas of the standard `matrix`."""
    red, blue = RED_AND_BLUE[matrix]
    luma = np.array([red, 1 - red - blue, blue])
    forward = [luma, (np.eye(3)[2] - luma) / (2 - 2 * blue), (np.eye(3)[0] - luma) / (2 - 2 * red)]
    black, ranges = (0, 255) if full_range else (16, (219, 224, 224))
    normalized = (np.float64(yuv) - (black, 128, 128)) / ranges
    return np.clip(255 * normalized @ np.linalg.inv(forward).T, 0, 255)


def sample_with_scipy(frame, window, size):
    points = window[:2] + (make_grid(2 * size[0], 2 * size[1]) + 0.5) * window[2:] / size[::-1] / 2
    channels = []
    for plane in frame.planes:
        steps = np.where(np.less(plane.shape[1::-1], frame.shape[::-1]), 2, 1)
        samples = np.rint(sample_bilinear(plane, points / steps - 0.5)).reshape(
            size[0], 2, size[1], 2, -1
        )
        channels.append((samples.sum(axis=(1, 3)) + 2) // 4)
    pixels = np.dstack(channels)
    return convert_to_rgb(pixels, frame.matrix, frame.full_range) if frame.is_yuv else pixels


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sample_windows_reads_every_layout_from_host_and_device(backend, layout):
    storage, size = draw_integers(256, 240, 240), (19, 23)
    frame = Frame(LAYOUTS[layout](storage))
    resident = Frame(LAYOUTS[layout](backend.device.adopt(storage)))
    canvas = sample_windows(backend, frame, WINDOWS, size)
    assert_close(sample_windows(backend, resident, WINDOWS, size), canvas)
    on_cpu = sample_windows(select_backend("cpu"), frame, WINDOWS, size)
    for expected in ([sample_with_scipy(frame, window, size) for window in WINDOWS], on_cpu):
        # A tie may be rounded either way, and one level of Y and of U changes blue by over 3.
        assert_close(canvas, expected, 0.6, outlier_fraction=0.01)
        assert_close(canvas, expected, 4 if frame.is_yuv else 1)


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("matrix", RED_AND_BLUE)
def test_sample_windows_converts_yuv_by_the_standard_formula(backend, matrix, full_range):
    yuv = make_noise_image(1, 150)
    # Each pixel is repeated 3 times, so that interpolation at the middle one is exact.
    frame = Frame(tuple(np.moveaxis(yuv.repeat(3, axis=1), 2, 0)), matrix, full_range)
    canvas = sample_windows(backend, frame, [[0, 0, 450, 1]], (1, 450))
    assert_close(canvas[0, :, 1::3], convert_to_rgb(yuv, matrix, full_range), 0.56)


@pytest.mark.parametrize(
    ("matrix", "bars"),
    [
        ("bt601", [(235, 128, 128), (16, 128, 128), (81, 90, 240), (145, 54, 34), (41, 240, 110)]),
        ("bt709", [(235, 128, 128), (16, 128, 128), (63, 102, 240), (173, 42, 26), (32, 240, 118)]),
    ],
)
def test_sample_windows_converts_published_color_bars_in_1x1_frames(backend, matrix, bars):
    frames = [Frame(tuple(np.uint8(bar).reshape(3, 1, 1)), matrix) for bar in bars]
    colors = [sample_windows(backend, frame, [[0, 0, 1, 1]], (1, 1)).ravel() for frame in frames]
    assert_close(colors, 255 * np.vstack([[1, 1, 1], [0, 0, 0], np.eye(3)]), 1)


def test_sample_windows_averages_pixels_at_the_end_of_an_8k_row(backend):
    image = make_noise_image(2, 7680)
    canvas = sample_windows(backend, Frame((image,)), [[7600, 0, 80, 2]], (1, 40))
    assert_close(canvas, (image[:, 7600:].reshape(2, 40, 2, 3).sum(axis=(0, 2)) + 2) // 4)


def paint_labels(backend, frame, phi, windows, ids, edge_models=None):
    """Return labels and extents, after asserting that host and device frames give the same."""
    to_device, reports = backend.device.adopt, []
    objects = dict(
        phi=to_device(phi), windows=to_device(np.int32(windows)), ids=to_device(np.uint8(ids))
    )
    for planes in (frame.planes, tuple(map(to_device, frame.planes))):
        transfer = backend.frames.open_transfer(specs=[VideoSpec(frame.shape, len(phi))])
        transfer.upload([replace(frame, planes=planes)])
        backend.frames.paint_labels(
            **objects,
            edge_models=None if edge_models is None else to_device(edge_models),
            transfer=transfer,
        )
        reports.append(transfer.download(ids))
    from_host, resident = reports
    assert_close(backend.device.to_host(resident.labels[0]), from_host.labels[0])
    assert_close(resident.extents, from_host.extents)
    return from_host.labels[0], from_host.extents


def paint_on_blank_frame(backend, phi, windows, ids, size):
    return paint_labels(backend, Frame((np.zeros((*size, 3), np.uint8),)), phi, windows, ids)


@pytest.mark.parametrize(
    ("size", "windows", "canvas"),
    [
        ((1, 1), [[0, 0, 1, 1]], (1, 1)),
        ((HEIGHT, WIDTH), WINDOWS, (7, 11)),
        ((HEIGHT, WIDTH), WINDOWS[2:3], (33, 41)),
        ((11, 523), [[250, 1, 273, 10], [3, 0, 300, 9]], (5, 9)),
        ((9, 64), [[k, k % 5, 25, 5] for k in range(37)], (4, 4)),
    ],
)
def test_paint_labels_selects_the_highest_positive_level_set(backend, size, windows, canvas):
    phi, ids = draw_uniform(-1, 1, len(windows), *canvas), 255 - 3 * np.arange(len(windows))
    labels, extents = paint_on_blank_frame(backend, phi, windows, ids, size)
    levels = np.zeros((1 + len(phi), *size))
    for level, level_set, (x, y, width, height) in zip(levels[1:], phi, windows, strict=True):
        level[y : y + height, x : x + width] = resize_bilinear(level_set, height, width)
    assert_close(labels, np.append(0, ids)[levels.argmax(axis=0)])
    for extent, object_id in zip(extents.tolist(), ids, strict=True):
        y, x = np.nonzero(labels == object_id)
        assert extent[0] == len(x)
        assert not len(x) or extent[1:] == [min(x), min(y), max(x) + 1, max(y) + 1]


def test_paint_labels_covers_the_positive_extent_of_one_canvas_pixel(backend):
    phi = np.full((1, 5, 5), -1e-3, np.float32)
    phi[0, 2, 2] = 1
    _, extents = paint_on_blank_frame(backend, phi, [[3, 1, 50, 30]], [1], (31, 53))
    # It extends almost to the neighboring centers, 10 in x and 6 in y from (28, 16).
    assert extents.tolist() == [[20 * 12, 18, 10, 38, 22]]


def test_paint_labels_breaks_ties_by_slot_and_reports_empty_extents(backend):
    phi = np.float32([1, 1, 1, 0]).reshape(4, 1, 1)
    windows = [[1, 0, 3, 1], [2, 0, 3, 1], [2, 0, 2, 1], [0, 0, 6, 1]]
    labels, extents = paint_on_blank_frame(backend, phi, windows, [9, 4, 7, 2], (1, 6))
    assert labels.tolist() == [[0, 9, 9, 9, 4, 0]]
    assert extents.tolist() == [[3, 1, 0, 4, 1], [1, 4, 0, 5, 1], EMPTY_EXTENT, EMPTY_EXTENT]


@pytest.mark.parametrize(("ids", "row"), [([0, 4, 0], [0, 4, 4, 0, 0]), ([0], [0] * 5)])
def test_paint_labels_skips_slots_with_id_0(backend, ids, row):
    phi = np.float32([9, 1, 9][: len(ids)]).reshape(-1, 1, 1)
    windows = [[0, 0, 4, 1], [1, 0, 2, 1], [2, 0, 3, 1]][: len(ids)]
    labels, extents = paint_on_blank_frame(backend, phi, windows, ids, (1, 5))
    assert labels.tolist() == [row]
    assert extents.tolist() == [[2, 1, 0, 3, 1] if k else EMPTY_EXTENT for k in ids]


def fit_edges(backend, canvas, phi):
    return run_operation(
        backend,
        "frames.fit_edges",
        canvas=canvas,
        phi=phi,
        edge_models=make_output(*phi.shape, 4),
        atol=1e-3,
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_fit_edges_matches_the_formula(backend, shape):
    canvas, phi = make_noise_image(*shape), draw_uniform(-1, 1, *shape)
    phi[1:, :7], phi[1:, :, 25:], phi[2:] = -1, -1, -1
    for rgb, level_set, edge_models in zip(
        canvas, phi, fit_edges(backend, canvas, phi), strict=True
    ):
        soft_mask = np.clip(np.float64(level_set) + 0.5, 0, 1)[..., None]
        coverage, mean, masked = (
            np.dstack([compute_window_mean(plane, 5) for plane in np.moveaxis(image, 2, 0)])
            for image in (soft_mask, rgb, soft_mask * rgb)
        )
        contrast = (masked - coverage * mean) / (coverage * (1 - coverage) + 0.01)
        slope = contrast / (np.square(contrast).sum(axis=2, keepdims=True) + 400)
        assert_close(edge_models[..., :3], slope, 1e-5)
        assert_close(edge_models[..., 3], coverage[..., 0] - 0.5 - (slope * mean).sum(axis=2), 1e-3)


def test_fit_edges_separates_colors_at_the_edge_and_is_constant_elsewhere(backend):
    background, foreground, is_foreground = (20, 200, 90), (220, 30, 90), np.arange(8) >= 4
    canvas = np.uint8(np.where(is_foreground[:, None], foreground, background))[None, None]
    edge_models = fit_edges(
        backend, canvas, np.float32(np.where(is_foreground, 3, -3))[None, None]
    )[0, 0]
    coverages = 0.5 + edge_models @ np.transpose([(*background, 1), (*foreground, 1)])
    assert_close(coverages[3:5], [0, 1], 0.03)
    assert_close(coverages[[0, 1, 6, 7]].T, [0, 0, 1, 1], 1e-4)


@pytest.mark.parametrize("canvas", [(1, 1), (7, 11), (53, 71)])
@pytest.mark.parametrize("layout", ["rgb", "bgra", "422 packed", "440", "420 rotated", "nv12"])
def test_paint_labels_applies_edge_models_to_frame_colors(backend, layout, canvas):
    frame, ids = Frame(LAYOUTS[layout](draw_integers(256, 240, 240))), [9, 255, 0, 3, 1]
    phi = draw_uniform(-1.5, 1.5, len(ids), *canvas)
    edge_models = draw_uniform(-1, 1, len(ids), *canvas, 4, seed=1) * np.float32(
        [0.004, 0.004, 0.004, 0.3]
    )
    labels, extents = paint_labels(backend, frame, phi, WINDOWS, ids, edge_models)
    rgb = frame.planes[0]
    if frame.is_yuv:
        rows, columns = np.indices(frame.shape) >> np.reshape(frame.chroma_shift, (2, 1, 1))
        yuv = np.dstack([rgb, *(plane[rows, columns] for plane in frame.planes[1:])])
        rgb = np.rint(convert_to_rgb(yuv, frame.matrix, frame.full_range))
    levels = np.zeros((1 + len(ids), HEIGHT, WIDTH))
    for slot in np.flatnonzero(ids):
        x, y, width, height = WINDOWS[slot]
        level, edge_model = (
            resize_bilinear(p, height, width) for p in (phi[slot].clip(-1, 1), edge_models[slot])
        )
        region = np.s_[y : y + height, x : x + width]
        gain = np.clip(
            1.8 * ((edge_model[..., :3] * rgb[region]).sum(axis=2) + edge_model[..., 3]), -0.9, 0.9
        )
        levels[1 + slot][region] = level + gain * (np.abs(level) < 0.9)
    # A rounding error of 1 in a converted color can flip a pixel whose levels nearly tie.
    assert_close(
        labels, np.append(0, ids)[levels.argmax(axis=0)], outlier_fraction=1e-3 * frame.is_yuv
    )
    assert extents[:, 0].tolist() == [np.sum(labels == k) if k else 0 for k in ids]


@pytest.mark.parametrize("kind", ["rgb", "yuv"])
def test_paint_labels_locates_a_sharp_edge_exactly_from_an_8x_coarser_canvas(backend, kind):
    x, y = np.moveaxis(make_grid(141, 190), 2, 0)
    # The ripples stay within half a canvas pixel, the range of the edge refinement.
    expected = np.hypot(x - 93.3, 1.3 * (y - 71.6)) < 55 + 2 * np.sin(0.35 * x)
    if kind == "rgb":
        frame = Frame((np.uint8(np.where(expected[..., None], (200, 60, 40), (50, 110, 90))),))
    else:
        u, v = np.full((2, 71, 95), 120, np.uint8)
        frame = Frame((np.uint8(np.where(expected, 190, 60)), u, v))
    window = [[11, 7, 168, 128]]
    # Like an evolved level set, `phi` has the correct sign but no subpixel information.
    phi = np.float32(
        np.where(expected[7:135, 11:179].reshape(16, 8, 21, 8).mean((1, 3)) > 0.5, 4, -4)
    )
    edge_models = fit_edges(backend, sample_windows(backend, frame, window, phi.shape), phi[None])
    coarse, _ = paint_on_blank_frame(backend, phi[None], window, [1], expected.shape)
    labels, _ = paint_labels(backend, frame, phi[None], window, [1], edge_models)
    assert np.sum(coarse != expected) > 300
    assert np.sum(labels != expected) == 0


def test_transfer_reuses_one_graph_for_all_frame_types_and_returns_independent_results(backend):
    to_device, to_host, ops = backend.device.adopt, backend.device.to_host, backend.frames
    transfer = ops.open_transfer(specs=[VideoSpec((3, 5))])
    window, ids = to_device(np.int32([[0, 0, 5, 3]])), to_device(np.uint8([7]))
    canvas = to_device(np.zeros((1, 1, 1, 3), np.uint8))
    phi = to_device(np.zeros((1, 1, 1), np.float32))

    def step():
        ops.sample_windows(
            frames=transfer.frames, videos=transfer.videos, windows=window, canvas=canvas
        )
        ops.paint_labels(phi=phi, windows=window, ids=ids, edge_models=None, transfer=transfer)
        backend.windows.estimate_iou(phi=phi, evidence=phi, expected_iou=transfer.confidence)

    launch_graph, reports = backend.device.capture_graph(step), []
    rgb, gray = np.tile(np.uint8([1, 2, 3]), (3, 5, 1)), np.full((3, 5), 128, np.uint8)
    resident = Frame((to_device(2 * rgb),))
    # The first prefetched frame is the next one uploaded, and the second is not.
    for frame, upcoming, color, level in [
        (Frame((rgb,)), [resident], [1, 2, 3], 2),
        (resident, [Frame((rgb,))], [2, 4, 6], 4),
        (Frame((gray, gray[:2, :3], gray[:2, :3]), full_range=True), [], [128] * 3, -1),
    ]:
        phi[...] = level
        transfer.upload([frame])
        launch_graph()
        reports.append(transfer.download([7], upcoming))
        assert to_host(canvas).ravel().tolist() == color
        assert type(reports[-1].labels[0]) is type(frame.planes[0])
    (first, second, third), extents, confidence = zip(*reports, strict=True)
    assert_close([first[0], to_host(second[0]), third[0]], np.reshape([7, 7, 0], (3, 1, 1)))
    assert np.concatenate(extents)[:, 0].tolist() == [15, 15, 0]
    assert np.concatenate(confidence).tolist() == [0.75, 1, 0]


def make_gray_frame(level):
    return Frame((np.full((40, 50, 3), level, np.uint8),))


def read_uploaded_level(cuda, transfer):
    canvas = cuda.xp.empty((1, 1, 1, 3), dtype=np.uint8)
    window = cuda.device.adopt(np.int32([[0, 0, 50, 40]]))
    cuda.frames.sample_windows(
        frames=transfer.frames, videos=transfer.videos, windows=window, canvas=canvas
    )
    return canvas.get().max()


def open_transfer_and_paint(cuda):
    transfer, to_device = cuda.frames.open_transfer(specs=[VideoSpec((40, 50))]), cuda.device.adopt
    transfer.upload([make_gray_frame(1)])
    window, phi = to_device(np.int32([[0, 0, 50, 40]])), to_device(np.ones((1, 1, 1), np.float32))
    cuda.frames.paint_labels(
        phi=phi, windows=window, ids=to_device(np.uint8([1])), edge_models=None, transfer=transfer
    )
    return transfer


def test_transfer_uploads_a_frame_after_its_prefetch_ran_out_of_memory(cuda, emulated_gpu):
    transfer, upcoming = open_transfer_and_paint(cuda), [make_gray_frame(2)]
    original_bytes, emulated_gpu.memory_bytes = emulated_gpu.memory_bytes, 1000
    with pytest.raises(MemoryError):
        transfer.download([1], upcoming)
    emulated_gpu.memory_bytes = original_bytes
    transfer.upload(upcoming)
    assert read_uploaded_level(cuda, transfer) == 2
    transfer.download([1], upcoming := [make_gray_frame(3)])
    transfer.upload(upcoming)
    assert read_uploaded_level(cuda, transfer) == 3


def test_transfer_keeps_a_prefetch_pending_until_it_is_deleted(cuda, emulated_gpu):
    transfer = open_transfer_and_paint(cuda)
    transfer.download([1], [make_gray_frame(2)])
    assert cuda.device._side_stream.queued
    del transfer
    assert not cuda.device._side_stream.queued


def test_transfer_batches_host_and_device_videos_of_different_sizes(backend):
    to_device, ops, host = backend.device.adopt, backend.frames, select_backend("cpu").device
    images = [make_noise_image(45, 67), make_noise_image(9, 300), make_noise_image(20, 11)]
    windows = [[[3, 2, 50, 40], [9, 0, 58, 9]], [[250, 1, 50, 8]], [[0, 0, 11, 20], [2, 2, 5, 5]]]
    phi, ids = draw_uniform(-1, 1, 5, 6, 7), [1, 2, 1, 2, 9]
    transfer = ops.open_transfer(
        specs=[VideoSpec((45, 67), 2), VideoSpec((9, 300), 1), VideoSpec((20, 11), 2, True)]
    )
    transfer.upload([Frame((images[0],)), *(Frame((to_device(image),)) for image in images[1:])])
    device_windows = to_device(np.concatenate(windows, dtype=np.int32))
    canvas = to_device(np.zeros((5, 6, 7, 3), np.uint8))
    ops.sample_windows(
        frames=transfer.frames, videos=transfer.videos, windows=device_windows, canvas=canvas
    )
    ops.paint_labels(
        phi=to_device(phi),
        windows=device_windows,
        ids=to_device(np.uint8(ids)),
        edge_models=None,
        transfer=transfer,
    )
    report = transfer.download(ids)
    assert [type(labels) for labels in report.labels] == [np.ndarray, type(canvas), np.ndarray]
    for video, rows in enumerate([slice(0, 2), slice(2, 3), slice(3, 5)]):
        frame = Frame((images[video],))
        labels, extents = paint_labels(backend, frame, phi[rows], windows[video], ids[rows])
        assert_close(host.view(report.labels[video]), labels)
        assert_close(report.extents[rows], extents)
        expected_canvas = sample_windows(backend, frame, windows[video], (6, 7))
        assert_close(backend.device.to_host(canvas)[rows], expected_canvas)


def test_transfer_downloads_all_labels_after_a_window_grows_abruptly(backend):
    to_device, frame = backend.device.adopt, Frame((np.zeros((200, 300, 3), np.uint8),))
    transfer = backend.frames.open_transfer(specs=[VideoSpec(frame.shape)])
    for width, height in [(2, 2), (300, 200)]:
        transfer.upload([frame])
        objects = np.ones((1, 1, 1), np.float32), np.int32([[0, 0, width, height]]), np.uint8([3])
        phi, windows, ids = map(to_device, objects)
        backend.frames.paint_labels(
            phi=phi, windows=windows, ids=ids, edge_models=None, transfer=transfer
        )
        assert transfer.download([3]).labels[0].sum() == 3 * width * height
