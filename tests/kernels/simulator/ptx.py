"""Reads the PTX that Triton emits: one entry function, with no calls."""

import re
from functools import cache
from typing import NamedTuple


class Instruction(NamedTuple):
    """`@!%p1 ld.global.v2.b32 { %r1, %r2 }, [ %rd3 + 8 ]` has a guard and two operands."""

    text: str
    guard: str | None
    name: str
    modifiers: list[str]
    operands: list[str]

    @property
    def type(self):
        return self.modifiers[-1]


class Program(NamedTuple):
    parameters: list[tuple[str, int]]  # the name of each, and its size in bytes
    instructions: list[Instruction]
    labels: dict[str, int]


@cache
def parse(source):
    source = re.sub(r"//.*|^\s*\.(?:loc|pragma)\s.*", "", source, flags=re.MULTILINE)
    signature, body = re.search(r"\.entry(.*?)\{(.*?)\}\s*\.file", source, re.DOTALL).groups()
    declared = re.findall(r"\.param \.[a-z](\d+)[^,]*\s(\w+_param_\d+)", signature)
    instructions, labels = [], {}
    for label, statement in re.findall(r"[\s{}]*(?:(\$\w+):|([^;]+);)", body):
        if label:
            labels[label] = len(instructions)
        elif not statement.startswith("."):  # declarations of registers
            instructions.append(_parse_instruction(" ".join(statement.split())))
    return Program([(name, int(bits) // 8) for bits, name in declared], instructions, labels)


def _parse_instruction(text):
    guard, opcode, operands = re.fullmatch(r"(?:@(\S+) )?(\S+)(.*)", text).groups()
    name, *modifiers = opcode.replace("::cta", "").split(".")
    operands = re.findall(r"\{.*?\}|[^,]+", operands.replace(" ", ""))
    return Instruction(text, guard, name, modifiers, operands)


def members(operand):
    """The registers of a vector `{a,b}`, or a single register."""
    return operand.strip("{}").split(",")
