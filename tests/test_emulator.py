"""The emulator matches CUDA's results, and detects invalid or undefined behavior."""

import mmap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuseg.backend.cuda.launch import Kernel, get_constant
from support.emulator import EmulatorError
from support.emulator.build import build_library
from support.kernels import FAULTY_KERNELS, VALID_KERNELS


def test_block_sum_is_broadcast_to_every_thread_and_is_repeatable(cuda):
    values = np.arange(3 * 96, dtype=np.float32)
    sums = cuda.xp.empty(values.shape, dtype=np.float32)
    counts = cuda.xp.empty(values.shape, dtype=np.int32)
    Kernel(VALID_KERNELS, "sum_twice")(
        3, (8, 6, 2), values=cuda.device.adopt(values), sums=sums, counts=counts
    )
    assert_array_equal(sums.get(), np.repeat(3 * values.reshape(3, 96).sum(axis=1), 96))
    assert_array_equal(counts.get(), 96)


def test_warp_and_block_collectives_match_cuda(cuda):
    warps = np.random.default_rng(0).integers(0, 9, (2, 32), dtype=np.int32)
    warps[1, 17] = 9
    results = cuda.xp.empty((2, 32, get_constant(VALID_KERNELS, "COLLECTIVES")), dtype=np.uint32)
    Kernel(VALID_KERNELS, "run_collectives")(
        1, 64, values=cuda.device.adopt(warps), results=results
    )

    lane = np.arange(32)
    expected = [
        warps[:, [5]],
        warps[:, lane // 8 * 8 + 5],
        warps[:, np.where(lane >= 3, lane - 3, lane)],
        warps[:, np.where(lane % 16 < 13, lane + 3, lane)],
        warps[:, lane ^ 9],
        (warps % 2 @ 2**lane)[:, None],
        (warps[:, :, None] == warps[:, None, :]) @ 2**lane,
        [[2], [1]],
        (warps % 2).sum(),
        1,
        2,
        warps.sum(axis=1, keepdims=True),
    ]
    assert_array_equal(results.get(), np.stack(np.broadcast_arrays(*expected), axis=-1))


def test_intrinsics_match_cuda(cuda):
    floats = np.array([0.5, np.nan, 1e20, 1e-20, 1 + 2**-12], np.float32)
    words = np.array([0x04030201, 0xFF070605], np.uint32)
    results = cuda.xp.empty(get_constant(VALID_KERNELS, "INTRINSICS"), dtype=np.int64)
    Kernel(VALID_KERNELS, "run_intrinsics")(
        1, 1, floats=cuda.device.adopt(floats), words=cuda.device.adopt(words), out=results
    )
    half, unfused = np.array([0.5, 2**-11], np.float32).view(np.int32)
    assert results.get().tolist() == [
        *(2, 4, -1, 0, 2**31 - 1, 0),
        *(half, half, 0, unfused),
        *(0xFF030601, 1 + 5 + 12 + 21 + 4 * 255, 1 + 5 + 12 + 21 - 4),
        *(5 + 100 * 5 + 10000 * 10, 0x05040302, 9),
    ]


def _record_thread_order(cuda):
    positions = cuda.xp.empty((12, 70), dtype=np.int32)
    Kernel(VALID_KERNELS, "record_thread_order")(
        (2, 3, 2), (5, 7, 2), counter=cuda.xp.zeros(1, dtype=np.int32), positions=positions
    )
    return positions.get()


def test_launch_runs_every_thread_once(cuda):
    for _ in range(3):
        assert_array_equal(np.sort(_record_thread_order(cuda), axis=None), np.arange(12 * 70))


def test_launch_varies_the_order_of_blocks_and_threads(cuda, emulated_gpu):
    launches = [_record_thread_order(cuda) for _ in range(3)]
    assert len({tuple(np.argsort(positions[:, 0])) for positions in launches}) == 3
    assert len({tuple(np.argsort(block)) for block in launches[0]}) >= 3


@pytest.mark.parametrize(
    ("name", "argument", "message"),
    [
        ("write_at", 9, "wrote out of bounds"),
        ("write_at", -1, "wrote out of bounds"),
        ("write_at", 12, "memory access out of bounds"),
        ("read_at", 12, "memory access out of bounds"),
        ("read_at", -mmap.PAGESIZE // 2, "memory access out of bounds"),
        ("load_wide_at", 1, "misaligned"),
        ("overrun_row", 4, "index out of bounds"),
        ("exit_before_barrier", 40, r"divergent barrier.*thread \(40, 0, 0\)"),
        ("wait_at_two_barriers", 40, "divergent barrier"),
        ("skip_shuffle", 40, "deadlock"),
        ("shuffle_outside_mask", 1, "own warp mask"),
    ],
)
def test_fault_fails_only_its_own_launch(cuda, emulated_gpu, name, argument, message):
    kernel, values = Kernel(FAULTY_KERNELS, name), cuda.xp.zeros(9, dtype=np.int32)
    with pytest.raises(EmulatorError, match=message):
        kernel(1, 64, **dict(zip(kernel.parameter_names, (values, argument), strict=True)))
    Kernel(FAULTY_KERNELS, "write_at")(1, 64, values=values, index=8)


def test_read_of_freed_memory_fails(cuda, emulated_gpu):
    values, freed = cuda.xp.zeros(1, dtype=np.int32), cuda.xp.ones(1, dtype=np.int32)
    address = cuda.device.get_address(freed)
    Kernel(FAULTY_KERNELS, "read_address")(1, 1, values=values, address=address)
    assert values.get() == 1
    del freed
    with pytest.raises(EmulatorError, match="out of bounds"):
        Kernel(FAULTY_KERNELS, "read_address")(1, 1, values=values, address=address)


def test_uninitialized_memory_is_poisoned(cuda, emulated_gpu):
    assert np.isnan(cuda.xp.empty(5, dtype=np.float32).get()).all()
    shared, shuffled = cuda.xp.zeros(6, dtype=np.float32), cuda.xp.zeros(1, dtype=np.float32)
    Kernel(FAULTY_KERNELS, "read_shared_before_writing")(3, 1, values=shared)
    Kernel(FAULTY_KERNELS, "shuffle_from_exited_lane")(1, 32, values=shuffled)
    assert np.isnan(shared.get()).all()
    assert np.isnan(shuffled.get()).all()


@pytest.mark.parametrize(
    ("grid", "block"), [(1, (32, 33)), (1, (1, 1, 65)), ((1, 65536), 1), (-1, 1), (1, 0)]
)
def test_launch_enforces_cuda_limits(cuda, emulated_gpu, grid, block):
    with pytest.raises(EmulatorError, match=r"limits|too many threads"):
        Kernel(FAULTY_KERNELS, "write_at")(
            grid, block, values=cuda.xp.zeros(1, dtype=np.int32), index=0
        )


def test_launch_enforces_launch_bounds(cuda, emulated_gpu):
    with pytest.raises(EmulatorError, match="too many threads"):
        Kernel(VALID_KERNELS, "reverse_tiles")(
            1, get_constant(VALID_KERNELS, "TILE") + 1, values=None, count=0
        )


def test_mutation_removes_a_safeguard_from_one_kernel(cuda, emulated_gpu):
    def reverse_tiles():
        values = cuda.device.adopt(np.arange(100, dtype=np.int32))
        Kernel(VALID_KERNELS, "reverse_tiles")(2, 64, values=values, count=100)
        return values.get()[:64].tolist()

    emulated_gpu.mutation = ("scale", "barriers")
    assert reverse_tiles() == list(range(63, -1, -1))
    assert emulated_gpu.reached_safeguards == {"reverse_tiles": {"barriers", "bounds"}}
    emulated_gpu.mutation = ("reverse_tiles", "barriers")
    assert reverse_tiles() != list(range(63, -1, -1))
    emulated_gpu.mutation = ("reverse_tiles", "bounds")
    with pytest.raises(EmulatorError, match="out of bounds"):
        reverse_tiles()


def test_build_library_recompiles_only_changed_source(emulated_gpu):
    library = build_library("constexpr int ANSWER = 1;")
    inode = library.stat().st_ino
    assert build_library("constexpr int ANSWER = 1;").stat().st_ino == inode
    assert build_library("constexpr int ANSWER = 2;") != library


@pytest.mark.parametrize(
    "body", ["extern __shared__ float tile[];", "float sum = 0; atomicAdd(&sum, 1.0f);"]
)
def test_build_library_rejects_dynamic_shared_memory_and_float_atomics(emulated_gpu, body):
    with pytest.raises(EmulatorError, match=r"static shared memory|atomicAdd"):
        build_library(f'extern "C" __global__ void forbidden() {{ {body} }}')
