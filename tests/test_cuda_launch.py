"""Reading kernel sources, and launching kernels with checked arguments."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuseg.backend.cuda.launch import Kernel, count_blocks, get_constant
from gpuseg.backend.cuda.source import KERNEL_DIRECTORY, expand_source
from support.kernels import VALID_KERNELS

_SCALE = Kernel(VALID_KERNELS, "scale")
_ECHO = Kernel(VALID_KERNELS, "echo")
_ROTATE = Kernel(VALID_KERNELS, "rotate")


def test_blocks_round_up():
    assert [count_blocks(count, 32) for count in (0, 1, 32, 33)] == [0, 1, 1, 2]


def test_constants_are_read_from_the_source_and_its_headers():
    assert get_constant(VALID_KERNELS, "TILE") == 64
    assert get_constant("probe", "WARP_SIZE") == 32
    with pytest.raises(LookupError, match="TIL"):
        get_constant(VALID_KERNELS, "TIL")


def test_a_header_is_expanded_once_and_lines_keep_their_numbers(tmp_path):
    path = tmp_path / "twice.cu"
    path.write_text('#include "common.cuh"\n#include "common.cuh"\nint third;\n')
    source = expand_source(path)
    header = (KERNEL_DIRECTORY / "common.cuh").read_text().replace("#pragma once", "")
    assert source == (
        f'#line 1 "twice.cu"\n#line 1 "common.cuh"\n{header}'
        '#line 2 "twice.cu"\n#line 3 "twice.cu"\nint third;\n'
    )


def test_an_included_module_declares_its_public_ints_and_floats(tmp_path, monkeypatch):
    module = SimpleNamespace(COUNT=3, WHOLE=3.0, TINY=1e-7, _PRIVATE=1, PAIR=(1, 2), lower=1)
    monkeypatch.setitem(sys.modules, "example_constants", module)
    path = tmp_path / "constants.cu"
    path.write_text('#include "example_constants.py"\n')
    assert expand_source(path).splitlines()[2:] == [
        "[[maybe_unused]] constexpr int COUNT = 3;",
        "[[maybe_unused]] constexpr float WHOLE = 3.0f;",
        "[[maybe_unused]] constexpr float TINY = 1e-07f;",
        '#line 2 "constants.cu"',
    ]
    assert get_constant(path, "COUNT") == 3


def test_scalars_take_their_declared_types(cuda):
    out = cuda.xp.empty(7, dtype=np.float64)
    _ECHO(
        1,
        1,
        a=np.True_,
        b=200,
        c=np.int64(-3),
        d=2**32 - 1,
        e=-(2**40),
        f=0.1,
        g=np.float32(2),
        out=out,
    )
    assert out.get().tolist() == [1, 200, -3, 2**32 - 1, -(2**40), float(np.float32(0.1)), 2]


@pytest.mark.parametrize(
    ("keep", "expected"), [(None, [0, 2, 4]), (np.array([True, False, True]), [0, 0, 4])]
)
def test_a_byte_pointer_takes_none_or_a_mask(cuda, keep, expected):
    values = cuda.device.adopt(np.arange(3, dtype=np.float32))
    scaled = cuda.xp.empty_like(values)
    _SCALE(
        1,
        32,
        values=values,
        factor=2,
        count=3,
        keep=None if keep is None else cuda.device.adopt(keep),
        scaled=scaled,
    )
    assert scaled.get().tolist() == expected


def test_an_empty_grid_launches_nothing(cuda):
    quad = cuda.device.adopt(np.arange(4, dtype=np.float32))
    _ROTATE((1, 0), 1, quads=quad)
    assert quad.get().tolist() == [0, 1, 2, 3]
    _ROTATE((1, 1), 1, quads=quad)
    assert quad.get().tolist() == [1, 2, 3, 0]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda quads: quads.get(), "`quads`: expected an array on the GPU"),
        (lambda quads: 7, "expected an array on the GPU"),
        (lambda quads: quads.view(np.int32), "expected float32, not int32"),
        (lambda quads: quads[::2], "not contiguous"),
        (lambda quads: quads[2:], "not aligned to 16 bytes"),
    ],
)
def test_invalid_arrays_are_rejected(cuda, corrupt, message):
    quads = cuda.xp.zeros(8, dtype=np.float32)
    with pytest.raises(TypeError, match=message):
        _ROTATE(1, 1, quads=corrupt(quads))


def test_arguments_are_bound_by_name(cuda):
    quads = cuda.xp.zeros(8, dtype=np.float32)
    with pytest.raises(TypeError, match=r"rotate: missing or unknown \['quad', 'quads'\]"):
        _ROTATE(1, 1, quad=quads)
    with pytest.raises(TypeError, match=r"relight: missing or unknown \['gain', 'relit'\]"):
        cuda.lighting.relight(image=quads, exposure=quads, shade=quads, gain=1)


@pytest.mark.parametrize(
    ("factor", "count", "name"),
    [(1, 1.0, "count"), (1, np.int64(2**31), "count"), ("1", 1, "factor"), (None, 1, "factor")],
)
def test_invalid_scalars_are_rejected(cuda, factor, count, name):
    with pytest.raises(TypeError, match=f"scale, argument `{name}`"):
        _SCALE(0, 1, values=None, factor=factor, count=count, keep=None, scaled=None)


def test_an_array_on_another_gpu_is_rejected(cuda, emulated_gpu):
    quad = cuda.xp.zeros(4, dtype=np.float32)
    emulated_gpu.thread.device_index = 1
    with pytest.raises(TypeError, match="on cuda:0, not on cuda:1"):
        _ROTATE(1, 1, quads=quad)


def test_a_kernel_reads_a_strided_view_through_its_address(cuda):
    pixels = np.arange(60, dtype=np.uint8).reshape(6, 10)
    view = cuda.device.adopt(pixels).T[::-2, 1:4]
    table = cuda.device.adopt(np.array([cuda.device.get_address(view), *view.strides], np.int64))
    gathered = cuda.xp.empty((5, 3), dtype=np.uint8)
    Kernel(VALID_KERNELS, "gather")(1, (3, 5), plane=table, pixels=gathered)
    assert_array_equal(gathered.get(), pixels.T[::-2, 1:4])
