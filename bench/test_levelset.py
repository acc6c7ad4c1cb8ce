"""The level sets on whole images, against scikit-image."""

from functools import partial

import cv2
import numpy as np
import pytest

from bench.frame_source import SIZES
from bench.test_stages import GPU_SPEEDUP
from bench.timing import Target
from gpuseg import chan_vese, evolve_contour
from gpuseg.metrics import jaccard

CHAN_VESE, EVOLVE = "`chan_vese`", "`evolve_contour`"
# scikit-image takes most of a minute at 4K.
PEER_SIZES = ["352x288", "480p", "1080p"]
BACKGROUND_LEVEL, CONTRAST, NOISE_SIGMA = 90, 70, 18
# scikit-image's default weight of the outline length, for an image in [0, 1].
PEER_MU = 0.25


def make_noisy_disc(size):
    """Return the case label, a gray image, an initial mask and the ground truth."""
    height, width = SIZES[size]
    y, x = np.ogrid[:height, :width]
    truth = np.hypot(x - 0.55 * width, y - height / 2) < height / 3
    levels = np.random.default_rng(0).normal(BACKGROUND_LEVEL + CONTRAST * truth, NOISE_SIGMA)
    initial_mask = np.hypot(x - width / 2, y - height / 2) < height / 5
    return f"{size}, a noisy disc", levels.clip(0, 255).astype(np.uint8), initial_mask, truth


def convert_to_gray(sample):
    return cv2.cvtColor(sample.image, cv2.COLOR_RGB2GRAY)


def compute_energy(gray, mask):
    """Return the Chan-Vese energy of `mask`, with scikit-image's default weights."""
    levels = (gray - gray.min()) / max(np.ptp(gray), 1)
    variance = sum(levels[side].var() * side.sum() for side in (mask, ~mask) if side.any())
    length = np.hypot(mask[1:, :-1] ^ mask[:-1, :-1], mask[:-1, 1:] ^ mask[:-1, :-1], dtype=float)
    return variance + PEER_MU * length.sum()


def get_target(case, backend):
    speedup = 100 if backend.device.name == "cpu" else GPU_SPEEDUP
    return Target(speedup) if case.startswith("1080p, ") else None


def prepare_scikit_image(gray):
    """Use its checkerboard initialization. From a mask, it stops at once or is much slower."""
    return partial(pytest.importorskip("skimage.segmentation").chan_vese, gray, PEER_MU)


@pytest.mark.parametrize("size", SIZES)
def test_chan_vese_on_a_disc(time_on_backend, measure, backend, size):
    case, gray, initial_mask, truth = make_noisy_disc(size)

    def check(mask):
        measure.set_note(f"IoU {jaccard(mask, truth):.4f}")
        return jaccard(mask, truth) > 0.998

    time_on_backend(
        CHAN_VESE, case, chan_vese, [gray, initial_mask], check, target=get_target(case, backend)
    )


@pytest.mark.parametrize("size", PEER_SIZES)
def test_chan_vese_on_a_disc_peer(measure, size):
    case, gray, initial_mask, truth = make_noisy_disc(size)

    def check(mask):
        score = max(jaccard(mask, truth), jaccard(~mask, truth))
        measure.set_note(f"IoU {score:.4f}")
        return 0.9 < score <= jaccard(chan_vese(gray, initial_mask), truth)

    measure(CHAN_VESE, case, prepare_scikit_image(gray), check, peer="scikit-image", rounds=1)


def test_chan_vese_on_a_frame(time_on_backend, measure, backend, sample):
    case, gray, initial_mask = sample.case, convert_to_gray(sample), sample.mask
    is_video_frame = not case.endswith(("noise", "flat"))

    def check(mask):
        if is_video_frame:
            measure.set_note(f"energy {compute_energy(gray, mask):.0f}")
        return (
            compute_energy(gray, mask) < compute_energy(gray, initial_mask)
            if is_video_frame
            else mask.shape == gray.shape
        )

    target = get_target(case, backend) if is_video_frame else None
    rounds = None if is_video_frame else 1
    time_on_backend(
        CHAN_VESE, case, chan_vese, [gray, initial_mask], check, target=target, rounds=rounds
    )


@pytest.mark.parametrize("sample", PEER_SIZES, indirect=True)
def test_chan_vese_on_a_frame_peer(measure, sample):
    gray = convert_to_gray(sample)

    def check(mask):
        measure.set_note(f"energy {compute_energy(gray, mask):.0f}")
        return mask.any() and not mask.all()  # Its energy may exceed our initial mask's.

    measure(
        CHAN_VESE, sample.case, prepare_scikit_image(gray), check, peer="scikit-image", rounds=1
    )


def make_disc_force(size):
    case, gray, initial_mask, truth = make_noisy_disc(size)
    return (
        case,
        (gray.astype(np.float32) - BACKGROUND_LEVEL) * 2 / CONTRAST - 1,
        initial_mask,
        truth,
    )


@pytest.mark.parametrize("size", SIZES)
def test_evolve_contour(time_on_backend, size):
    case, force, initial_mask, truth = make_disc_force(size)
    time_on_backend(
        EVOLVE,
        case,
        evolve_contour,
        [force, initial_mask],
        lambda mask: jaccard(mask, truth) > 0.995,
    )


@pytest.mark.parametrize("size", PEER_SIZES)
def test_evolve_contour_peer(measure, size):
    """The optimal region is where the force is positive after total-variation denoising."""
    denoise = pytest.importorskip("skimage.restoration").denoise_tv_chambolle
    case, force, _, truth = make_disc_force(size)
    call, peer = lambda: denoise(force, weight=1) > 0, "scikit-image's TV denoising"
    measure(EVOLVE, case, call, lambda mask: jaccard(mask, truth) > 0.995, peer=peer, rounds=1)
