"""`cupy.cuda.memory`: device pointers, pinned memory and the copies between them."""

import ctypes
from collections.abc import Callable
from weakref import WeakValueDictionary, ref

from support.cupy_standin.gpu import gpu
from support.emulator import EmulatorError
from support.emulator.memory import Allocation

_pinned_buffers: WeakValueDictionary[int, ctypes.Array] = WeakValueDictionary()


class OutOfMemoryError(MemoryError):
    pass


class DeviceMemory(Allocation):
    def __init__(self, nbytes: int) -> None:
        gpu.record_call("allocations")
        if nbytes > gpu.memory_bytes:
            raise OutOfMemoryError(f"Out of memory allocating {nbytes:,} bytes.")
        super().__init__(nbytes)
        self.device_id = gpu.thread.device_index


def alloc_pinned_memory(nbytes: int) -> ctypes.Array:
    gpu.record_call("allocations")
    memory = (ctypes.c_ubyte * nbytes)()
    ctypes.memset(memory, 0xA5, nbytes)
    _pinned_buffers[ctypes.addressof(memory)] = memory
    return memory


class MemoryPointer:
    def __init__(self, mem: DeviceMemory, ptr: int) -> None:
        self.mem = mem
        self.ptr = ptr
        self.device_id = mem.device_id

    def copy_from_device_async(self, source: "MemoryPointer", size: int) -> None:
        gpu.forbid_in_capture("a copy")
        ctypes.memmove(self.ptr, source.ptr, size)

    def copy_from_host_async(self, address: int, size: int, stream=None) -> None:
        gpu.record_call("uploads")
        gpu.counts.uploaded_bytes += size
        start = _find_pinned_buffer(address, size)
        data = ctypes.string_at(address, size)
        target, target_memory = self.ptr, ref(self.mem)

        def check_source() -> None:
            if start not in _pinned_buffers or ctypes.string_at(address, size) != data:
                raise EmulatorError("pinned memory changed before its upload was synchronized")

        def complete_copy() -> Callable[[], None]:
            if target_memory() is None:
                raise EmulatorError("an array was freed before its upload was synchronized")
            ctypes.memmove(target, data, size)
            return check_source

        if stream is None:
            gpu.thread.pending.append(complete_copy())
        else:
            # On a side stream, the data is valid only after the current stream waits for it.
            gpu.counts.overlapped_uploads += gpu.is_busy
            ctypes.memset(target, 0xA5, size)
            stream.queued.append(complete_copy)

    def copy_to_host_async(self, address: int, size: int) -> None:
        gpu.record_call("downloads")
        gpu.counts.downloaded_bytes += size
        start = _find_pinned_buffer(address, size)
        data = ctypes.string_at(self.ptr, size)

        def complete_copy() -> None:
            if start not in _pinned_buffers:
                raise EmulatorError("pinned memory was freed before its download was synchronized")
            ctypes.memmove(address, data, size)

        gpu.thread.pending.append(complete_copy)


def _find_pinned_buffer(address: int, size: int) -> int:
    for start, memory in [*_pinned_buffers.items()]:
        if start <= address and address + size <= start + len(memory):
            return start
    raise EmulatorError(f"asynchronous copy of {size} pageable bytes, expected pinned memory")
