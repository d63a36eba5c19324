"""Global and shared memory, which refuse any access that a GPU would not carry out reliably."""

import ctypes
from collections import Counter

import numpy as np

WARP = 32
SECTOR = 32  # bytes: the unit in which a warp's request is served


class KernelError(Exception):
    """The kernel did something whose result on a GPU is undefined."""


def require(condition, message):
    if not np.all(condition):
        raise KernelError(message)


def _byte_positions(addresses, width):
    require(addresses % width == 0, "misaligned access")
    return addresses[:, None] + np.arange(width)


def _store(memory, positions, data):
    memory[positions] = data
    require(memory[positions] == data, "threads write different values to one address")


class Buffer:
    """The bytes from a tensor's first element to its last, and the traffic to and from them."""

    def __init__(self, tensor):
        last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
        self.start, size = tensor.data_ptr(), (last + 1) * tensor.element_size()
        self.bytes = np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(self.start))
        self.sectors = Counter()  # by "read" and "write", summed over the requests of all warps
        self.widths = set()  # of those requests, in bytes per thread


class GlobalMemory:
    """A kernel may touch only the tensors that it was given."""

    def __init__(self, tensors):
        self.buffers = [Buffer(tensor) for tensor in tensors if tensor.numel()]

    def read(self, threads, addresses, width):
        buffer, positions = self._request("read", threads, addresses, width)
        return buffer.bytes[positions]

    def write(self, threads, addresses, data):
        buffer, positions = self._request("write", threads, addresses, data.shape[1])
        _store(buffer.bytes, positions, data)

    def _request(self, direction, threads, addresses, width):
        positions = _byte_positions(addresses, width)
        for buffer in self.buffers:
            offsets = positions - buffer.start
            if offsets.min() >= 0 and offsets.max() < len(buffer.bytes):
                requested = zip(threads // WARP, addresses // SECTOR, strict=True)
                buffer.sectors[direction] += len(set(requested))
                buffer.widths.add(width)
                return buffer, offsets
        raise KernelError("global access out of bounds")


class SharedMemory:
    """Each program's own bytes. Two threads may share one only across a barrier.

    For each byte it remembers the last thread that wrote it and the last that read it, and how
    many barriers that thread had then passed.
    """

    ACCESS = np.dtype([("thread", int), ("program_barriers", int), ("warp_barriers", int)])

    def __init__(self, programs, threads, size):
        self.size, self.threads_per_program = size, threads
        self.bytes = np.zeros(programs * size, np.uint8)
        self.last_write = np.full(programs * size, -1, self.ACCESS)
        self.last_read = self.last_write.copy()
        self.now = np.zeros(programs * threads, self.ACCESS)
        self.now["thread"] = np.arange(programs * threads)

    def barrier(self, threads, whole_program):
        self.now["warp_barriers"][threads] += 1
        self.now["program_barriers"][threads] += whole_program

    def read(self, threads, addresses, width):
        positions, now = self._locate(threads, addresses, width), self.now[threads, None]
        require(self._ordered(self.last_write[positions], now), "race: read after write")
        self.last_read[positions] = now
        # Triton reads padding that it then discards. As NaN it shows if it is used after all.
        is_written = self.last_write["thread"][positions] >= 0
        return np.where(is_written, self.bytes[positions], np.uint8(0xFF))

    def write(self, threads, addresses, data):
        positions, now = self._locate(threads, addresses, data.shape[1]), self.now[threads, None]
        is_unchanged = self.bytes[positions] == data
        for earlier in (self.last_read, self.last_write):
            require(self._ordered(earlier[positions], now) | is_unchanged, "race: early write")
        self.last_write[positions] = now
        _store(self.bytes, positions, data)

    def _locate(self, threads, addresses, width):
        require((addresses >= 0) & (addresses + width <= self.size), "shared access out of bounds")
        programs = threads[:, None] // self.threads_per_program
        return programs * self.size + _byte_positions(addresses, width)

    @staticmethod
    def _ordered(earlier, now):
        same_warp = earlier["thread"] // WARP == now["thread"] // WARP
        return (
            (earlier["thread"] == now["thread"])
            | (earlier["program_barriers"] < now["program_barriers"])
            | (same_warp & (earlier["warp_barriers"] < now["warp_barriers"]))
        )
