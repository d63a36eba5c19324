"""Executes PTX in NumPy. A register is an array with one 64-bit entry per thread of the grid.

It knows the instructions that viewfuse's kernels compile to, and raises an error for any other.
Approximate instructions are exact here: test_approximations.py covers their errors.
"""

import operator
from functools import reduce

import numpy as np
import torch

from tests.kernels.simulator.memory import WARP, SharedMemory, require
from tests.kernels.simulator.ptx import members

UNDEFINED = 0x7FF8_0000_7FFF_7FFF  # NaN in every floating-point type, and a wild address
FINISHED = np.iinfo(int).max

ARITHMETIC = {
    "abs": np.abs,
    "add": np.add,
    "and": np.bitwise_and,
    "div": lambda x, y: x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y,
    "ex2": np.exp2,
    "fma": lambda x, y, z: x.astype(np.longdouble) * y + z,
    "lg2": np.log2,
    "mad": lambda x, y, z: x * y + z,
    "max": np.fmax,
    "min": np.fmin,
    "mul": np.multiply,
    "neg": np.negative,
    "not": np.invert,
    "or": np.bitwise_or,
    "rcp": np.reciprocal,
    "rem": np.fmod,
    "sub": np.subtract,
    "xor": np.bitwise_xor,
}
KEEPING_NAN = {"max": np.maximum, "min": np.minimum}
UNSIGNED_COMPARISONS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}


def bit_count(type_):
    return 32 if type_.endswith("x2") else int(type_.lstrip("bfsu"))


def decode(bits, type_):
    """Values from a register's bits. A pair of halves gains a leading axis of size 2."""
    if type_ == "pred":
        return bits != 0
    if type_.endswith("x2"):
        return decode(np.stack([bits, bits >> 16]), type_.removesuffix("x2"))
    if type_ == "bf16":
        return decode(bits << 16, "f32")
    size = bit_count(type_) // 8
    return bits.astype(f"u{size}").view({"f": "f", "s": "i"}.get(type_[0], "u") + str(size))


def encode(values, type_):
    if type_ == "pred":
        return values.astype(np.uint64)
    if type_.endswith("x2"):
        low, high = encode(values, type_.removesuffix("x2"))
        return low | high << 16
    if type_ == "bf16":
        rounded = torch.from_numpy(values.astype(np.float32)).bfloat16()
        return rounded.view(torch.uint16).numpy().astype(np.uint64)
    if type_[0] == "s":  # extended by its sign, as a narrow load or conversion does
        return values.astype(f"i{bit_count(type_) // 8}").astype(np.uint64)
    size = bit_count(type_) // 8
    kind = "f" if type_[0] == "f" else "u"
    return values.astype(f"{kind}{size}").view(f"u{size}").astype(np.uint64)


def flush_denormals(x):
    return np.where(np.abs(x) < np.finfo(np.float32).tiny, x * 0, x)


class Machine:
    """One launch. `active` marks the threads that execute the current instruction."""

    def __init__(self, program, parameters, programs, threads, shared_bytes, global_memory):
        self.program, self.parameters, self.threads_per_program = program, parameters, threads
        self.memories = {
            "global": global_memory,
            "shared": SharedMemory(programs, threads, shared_bytes),
        }
        self.thread = np.arange(programs * threads)
        self.lane = self.thread % WARP
        special = {
            "%tid.x": self.thread % threads,
            "%laneid": self.lane,
            "%ctaid.x": self.thread // threads,
            "%nctaid.x": np.full_like(self.thread, programs),
            "global_smem": np.zeros_like(self.thread),
        }
        self.registers = {name: values.astype(np.uint64) for name, values in special.items()}

    def run(self):
        """The threads that are furthest behind go first, so that branches join again."""
        self.position = np.zeros_like(self.thread)
        while (current := self.position.min()) != FINISHED:
            instruction = self.program.instructions[current]
            self.active = self.position == current
            self.position[self.active] += 1
            if instruction.guard:
                self.active &= self.read(instruction.guard, "pred")
            if not self.active.any():
                continue
            execute = getattr(self, f"execute_{instruction.name}", self.execute_arithmetic)
            try:
                with np.errstate(all="ignore"):
                    execute(instruction, *instruction.operands)
            except Exception as error:
                error.add_note(f"in `{instruction.text}`")
                raise

    def bits(self, operand):
        if operand not in self.registers:
            if operand[:2] in ("0f", "0d"):
                value = int(operand[2:], 16)
            elif operand[0] in "-0123456789":
                value = int(operand.removesuffix("U"), 0) % 2**64
            else:
                value = UNDEFINED
            self.registers[operand] = np.full(len(self.thread), value, np.uint64)
        return self.registers[operand]

    def read(self, operand, type_):
        if operand.startswith("!"):
            return ~self.read(operand[1:], type_)
        return decode(self.bits(operand), type_)

    def write(self, register, values, type_):
        self.registers[register] = np.where(self.active, encode(values, type_), self.bits(register))

    def require_together(self, group_size):
        groups = self.active.reshape(-1, group_size)
        require(groups.all(1) == groups.any(1), "only some threads reach a collective instruction")

    # Control

    def execute_bra(self, instruction, label):
        self.position[self.active] = self.program.labels[label]

    def execute_ret(self, instruction):
        self.position[self.active] = FINISHED

    def execute_bar(self, instruction, _barrier):
        whole_program = "warp" not in instruction.modifiers
        self.require_together(self.threads_per_program if whole_program else WARP)
        self.memories["shared"].barrier(self.thread[self.active], whole_program)

    execute_barrier = execute_bar

    # Memory

    def address(self, operand):
        base, _, offset = operand.strip("[]").partition("+")
        wide = base.startswith("%rd")
        return self.read(base, "s64" if wide else "s32").astype(int) + int(offset or 0)

    def memory(self, instruction):
        (space,) = self.memories.keys() & instruction.modifiers
        return self.memories[space]

    def load(self, memory, addresses, count, type_):
        """`count` adjacent values per thread, as the bits of `count` registers."""
        size = bit_count(type_) // 8
        data = np.zeros((len(self.thread), count * size), np.uint8)
        threads = self.thread[self.active]
        data[threads] = memory.read(threads, addresses[threads], count * size)
        return data.view(f"u{size}").T.astype(np.uint64)

    def store(self, memory, addresses, columns, type_):
        data = np.stack(columns, 1).astype(f"u{bit_count(type_) // 8}").view(np.uint8)
        threads = self.thread[self.active]
        memory.write(threads, addresses[threads], data[threads])

    def execute_ld(self, instruction, destination, source):
        registers, type_ = members(destination), instruction.type
        if "param" in instruction.modifiers:
            columns = [np.full(len(self.thread), self.parameters[source.strip("[]")], np.uint64)]
        else:
            memory = self.memory(instruction)
            columns = self.load(memory, self.address(source), len(registers), type_)
        for register, bits in zip(registers, columns, strict=True):
            self.write(register, decode(bits, type_), type_)

    def execute_st(self, instruction, destination, source):
        columns = [self.bits(register) for register in members(source)]
        self.store(self.memory(instruction), self.address(destination), columns, instruction.type)

    def matrix_addresses(self, operand, matrix):
        """Eight lanes name the rows of an 8 x 8 matrix of halves, and four lanes share each row."""
        self.require_together(WARP)
        naming_thread = self.thread - self.lane + 8 * matrix + self.lane // 4
        return self.address(operand)[naming_thread] + 4 * (self.lane % 4)

    def transposed_if_asked(self, instruction, bits):
        if "trans" not in instruction.modifiers:
            return bits
        matrices = bits.astype(np.uint32).view(np.uint16).reshape(-1, 8, 8)
        return matrices.swapaxes(1, 2).flatten().view(np.uint32)

    def execute_ldmatrix(self, instruction, destination, source):
        addresses = [self.matrix_addresses(source, i) for i in range(len(members(destination)))]
        for register, address in zip(members(destination), addresses, strict=True):
            (bits,) = self.load(self.memories["shared"], address, 1, "b32")
            self.write(register, self.transposed_if_asked(instruction, bits), "b32")

    def execute_stmatrix(self, instruction, destination, source):
        for matrix, register in enumerate(members(source)):
            bits = self.transposed_if_asked(instruction, self.bits(register))
            addresses = self.matrix_addresses(destination, matrix)
            self.store(self.memories["shared"], addresses, [bits], "b32")

    # Exchanges within a warp

    def execute_shfl(self, instruction, destination, source, lane, clamp, _members):
        self.require_together(WARP)
        assert clamp == "31", "shuffles within part of a warp are not simulated"
        lane = self.read(lane, "s32") % WARP
        lane = {"bfly": self.lane ^ lane, "idx": lane}[instruction.modifiers[1]]
        self.write(destination, self.bits(source)[self.thread - self.lane + lane], "b32")

    def execute_redux(self, instruction, destination, source, member_mask):
        self.require_together(WARP)
        assert (self.read(member_mask, "s32")[self.active] == -1).all()
        warps = self.read(source, instruction.type).reshape(-1, WARP)
        results = ARITHMETIC[instruction.modifiers[1]].reduce(warps, axis=1)
        self.write(destination, results.repeat(WARP), instruction.type)

    # Registers

    def execute_mov(self, instruction, destination, source):
        """A vector on either side packs or unpacks the other."""
        if instruction.type == "pred":
            return self.write(destination, self.read(source, "pred"), "pred")
        outputs, inputs, total = members(destination), members(source), bit_count(instruction.type)
        width = total // len(inputs)
        parts = [self.read(x, f"b{width}").astype(np.uint64) for x in inputs]
        whole = reduce(operator.or_, (part << width * i for i, part in enumerate(parts)))
        width = total // len(outputs)
        for i, register in enumerate(outputs):
            self.write(register, whole >> width * i, f"b{width}")

    def execute_cvt(self, instruction, destination, *sources):
        *rounding, result_type, source_type = instruction.modifiers
        assert set(rounding) <= {"rn", "rni", "rzi", "ftz"}
        values = np.stack([self.read(source, source_type) for source in reversed(sources)])
        values = values if len(sources) == 2 else values[0]
        if "rni" in rounding or "rzi" in rounding:
            values = np.rint(values) if "rni" in rounding else np.trunc(values)
            if result_type[0] in "su":
                limits = np.iinfo(decode(self.bits("0"), result_type).dtype)
                values = np.nan_to_num(values.astype(np.longdouble)).clip(limits.min, limits.max)
        self.write(destination, values, result_type)

    def execute_setp(self, instruction, destination, first, second):
        comparison, *_flush, type_ = instruction.modifiers
        x, y = self.read(first, type_), self.read(second, type_)
        unordered = (x != x) | (y != y)
        if comparison in ("nan", "num"):
            holds = unordered == (comparison == "nan")
        else:  # "ltu" is "lt" or unordered
            name = UNSIGNED_COMPARISONS.get(comparison, comparison[:2])
            holds = np.where(unordered, comparison.endswith("u"), getattr(operator, name)(x, y))
        for register, values in zip(destination.split("|"), np.atleast_2d(holds), strict=True):
            self.write(register, values, "pred")

    def execute_selp(self, instruction, destination, if_true, if_false, condition):
        bits = np.where(self.read(condition, "pred"), self.bits(if_true), self.bits(if_false))
        self.write(destination, bits, "b64")

    def execute_shl(self, instruction, destination, source, count):
        x = self.read(source, instruction.type)
        count = self.read(count, "u32").clip(max=64).astype(x.dtype)
        shifted = x << count if instruction.name == "shl" else x >> count
        self.write(destination, shifted, instruction.type)

    execute_shr = execute_shl

    def execute_bfe(self, instruction, destination, source, start, length):
        spare = bit_count(instruction.type) - int(length)
        field = self.read(source, instruction.type) << spare - int(start) >> spare
        self.write(destination, field, instruction.type)

    def execute_prmt(self, instruction, destination, low, high, selectors):
        """Each nibble picks one of eight bytes. Its top bit asks for that byte's sign alone."""
        assert instruction.modifiers == ["b32"]
        pool = self.bits(low) & 0xFFFF_FFFF | self.bits(high) << 32
        result = np.zeros_like(pool)
        for i in range(4):
            nibble = self.bits(selectors) >> 4 * i
            byte = pool >> 8 * (nibble & 7) & 0xFF
            result |= np.where(nibble & 8, (byte >> 7) * 0xFF, byte) << 8 * i
        self.write(destination, result, "b32")

    def execute_arithmetic(self, instruction, destination=None, *sources):
        name, (*modifiers, type_) = instruction.name, instruction.modifiers
        known = {"rn", "approx", "full", "ftz", "NaN", "lo", "hi", "wide"}
        if name not in ARITHMETIC or not known.issuperset(modifiers):
            raise NotImplementedError("the simulator lacks this instruction")
        function = (KEEPING_NAN if "NaN" in modifiers else ARITHMETIC)[name]
        values = [self.read(source, type_) for source in sources]
        if "wide" in modifiers or "hi" in modifiers:
            width = bit_count(type_)
            wide_type = f"{type_[0]}{2 * width}"
            result = np.multiply(*(decode(encode(x, type_), wide_type) for x in values[:2]))
            result, type_ = (result >> width, type_) if "hi" in modifiers else (result, wide_type)
            if name == "mad":
                result = result + self.read(sources[2], type_)
        elif "ftz" in modifiers and type_ == "f32":
            result = flush_denormals(function(*map(flush_denormals, values)))
        else:
            result = function(*values)
        self.write(destination, result, type_)
