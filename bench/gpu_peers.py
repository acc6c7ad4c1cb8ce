"""The stages, implemented with the built-in functions of CuPy or PyTorch.

Each is written once over a library adapter. The adapters also accept NumPy with SciPy, or PyTorch
on the CPU, so the tests can check them without a GPU.
"""

from importlib import import_module

import numpy as np

from gpuseg.backend.protocol.saliency import COARSEST_LEVEL, FINEST_LEVEL, LEVEL_PAIRS, MAP_LEVEL

_BINOMIAL = np.outer(*[[1, 4, 6, 4, 1]] * 2) / 256


class Cupy:
    """Planes are (count, rows, columns) float32."""

    def __init__(self, arrays="cupy", filters="cupyx.scipy.ndimage"):
        self.xp = import_module(f"array_api_compat.{arrays}")
        self._native, self._filters = import_module(arrays), import_module(filters)

    def to_device(self, array):
        return self._native.asarray(array)

    def to_host(self, array):
        return array.get() if hasattr(array, "get") else array

    def bincount(self, indices, weights, length):
        return self._native.bincount(indices, weights, length)

    def correlate(self, planes, taps):
        return self._filters.correlate(planes, taps[None], mode="nearest")

    def upsample(self, planes, shape):
        factors = 1, shape[0] / planes.shape[1], shape[1] / planes.shape[2]
        return self._filters.zoom(planes, factors, order=1, mode="nearest")

    def dilate(self, planes):
        return self._filters.maximum_filter(planes, (1, 3, 3))


class Torch:
    def __init__(self, device="cuda"):
        self._torch, self._device = import_module("torch"), device
        self.xp, self._nn = import_module("array_api_compat.torch"), self._torch.nn.functional

    def to_device(self, array):
        return self._torch.tensor(array, device=self._device)

    def to_host(self, array):
        return array.cpu().numpy()

    def bincount(self, indices, weights, length):
        return self._torch.bincount(indices, weights, length)

    def correlate(self, planes, taps):
        padded = self._nn.pad(planes[:, None], [len(taps) // 2] * 4, mode="replicate")
        return self._nn.conv2d(padded, taps[None, None])[:, 0]

    def upsample(self, planes, shape):
        return self._nn.interpolate(planes[None], shape, mode="bilinear", align_corners=True)[0]

    def dilate(self, planes):
        return self._nn.max_pool2d(planes, 3, stride=1, padding=1)


def compute_color_histogram(library, image):
    xp = library.xp
    bins = xp.astype(xp.reshape(image, (-1, 3)) >> 3, xp.int32)
    counts = library.bincount(bins[:, 0] << 10 | bins[:, 1] << 5 | bins[:, 2], None, 32**3)
    return xp.reshape(counts, (32, 32, 32))


def run_kmeans(library, image, centers, iterations):
    """Return the labels. Sums use a matrix product, as atomic adds into 16 bins would contend."""
    xp = library.xp
    pixels = xp.astype(xp.reshape(image, (-1, 3)), xp.float32)
    ids = library.to_device(np.arange(len(centers)))[:, None]

    def assign_labels():
        return xp.argmin(xp.sum(centers**2, axis=1) - pixels @ (2 * centers.T), axis=1)

    for _ in range(iterations):
        members = xp.astype(ids == assign_labels(), xp.float32)
        counts = xp.sum(members, axis=1, keepdims=True)
        centers = xp.where(counts > 0, members @ pixels / (counts + 1e-9), centers)
    return xp.reshape(assign_labels(), image.shape[:2])


def run_level_set_steps(library, phi, force, rule):
    xp = library.xp
    for _ in range(rule.steps):
        dx, dy = xp.zeros_like(phi), xp.zeros_like(phi)
        dx[:, :-1], dy[:-1] = phi[:, 1:] - phi[:, :-1], phi[1:] - phi[:-1]
        conductance = rule.mu / xp.sqrt(dx**2 + dy**2 + rule.flatness**2)
        dx, dy = dx * conductance, dy * conductance
        numerator = force + dx + dy
        numerator[:, 1:] -= dx[:, :-1]
        numerator[1:] -= dy[:-1]
        denominator = (1 + (phi / rule.delta_width) ** 2) / rule.time_step + 2 * conductance
        denominator[:, 1:] += conductance[:, :-1]
        denominator[1:] += conductance[:-1]
        phi = (phi + numerator / denominator).clip(-rule.limit, rule.limit)
    return phi


def make_saliency_taps(library):
    """Return the pyramid's blur kernel, then even and odd Gabor kernels at four orientations."""
    y, x = np.mgrid[-4:5, -4:5]
    envelope = np.exp(-(x**2 + y**2) / (2 * 2.33**2))
    envelope /= envelope.sum()
    taps = [_BINOMIAL]
    for angle in np.radians([0, 45, 90, 135]):
        wave = envelope * np.exp(2j * np.pi / 7 * (x * np.cos(angle) + y * np.sin(angle)))
        taps += [wave.real - wave.real.sum() * envelope, wave.imag]
    return [library.to_device(kernel.astype(np.float32)) for kernel in taps]


def compute_saliency_map(library, image, taps):
    """Compute gpuseg's variant of Itti's model, with the library's borders and interpolation."""
    xp, (blur, *gabors) = library.xp, taps

    def downsample(planes, times):
        for _ in range(times):
            planes = library.correlate(planes, blur)[:, ::2, ::2]
        return planes

    def add_orientations(planes):
        responses = xp.concat([library.correlate(planes[:1], kernel) for kernel in gabors])
        return xp.concat([planes, xp.hypot(responses[::2], responses[1::2])])

    def normalize(maps, power):
        maps = (maps / (xp.max(maps, axis=(1, 2), keepdims=True) + 1e-12)) ** power
        is_peak = xp.astype((maps == library.dilate(maps)) & (maps > 0.1), xp.float32)
        count, total = (
            xp.sum(values, axis=(1, 2), keepdims=True) for values in (is_peak, is_peak * maps)
        )
        return maps * (1 - (total - 1).clip(0, None) / count.clip(1, None)) ** 2

    rgb = downsample(xp.astype(xp.permute_dims(image, (2, 0, 1)), xp.float32), FINEST_LEVEL)
    (red, green, blue), brightness = rgb, xp.max(rgb, axis=0)
    gain = (brightness > xp.max(brightness) / 10) / (brightness + 1e-9)
    planes = (
        (red + green + blue) / 765,
        (red - green) * gain,
        (blue - xp.minimum(red, green)) * gain,
    )
    colors = {FINEST_LEVEL: xp.stack(planes)}
    for level in range(FINEST_LEVEL, COARSEST_LEVEL):
        colors[level + 1] = downsample(colors[level], 1)
    features = {level: add_orientations(planes) for level, planes in colors.items()}
    maps = 0
    for center, surround in LEVEL_PAIRS:
        upsampled = library.upsample(features[surround], features[center].shape[1:])
        contrast = (xp.abs(features[center] - upsampled) - 1 / 1024).clip(0, None)
        maps = maps + normalize(downsample(contrast, MAP_LEVEL - center), 2)
    maps = normalize(xp.concat([maps[:1], maps[1:2] + maps[2:3], maps[3:]]), 2)
    maps = normalize(xp.concat([maps[:2], xp.sum(maps[2:], axis=0, keepdims=True)]), 1)
    total = xp.sum(maps, axis=0, keepdims=True)
    return library.upsample(total / (xp.max(total) + 1e-12), image.shape[:2])[0]
