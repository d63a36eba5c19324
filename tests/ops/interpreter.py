"""Brings Triton's interpreter closer to a GPU, which it stands in for on a machine without one."""

import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpretedFunction, InterpreterBuilder, TensorHandle

# Modules for which the interpreter has replaced triton.language's functions with its own.
_PREPARED = set()


def adapt(monkeypatch):
    call, run = InterpretedFunction.__call__, InterpretedFunction.run
    cast = InterpreterBuilder.cast_impl

    def call_without_preparing_again(self, *arguments, **options):
        """Preparing on every call of a device function takes most of the interpreter's time."""
        if self.fn.__module__ in _PREPARED:
            return self.rewrite()(*arguments, **options)
        _PREPARED.add(self.fn.__module__)
        return call(self, *arguments, **options)

    def run_without_warnings(self, *arguments, **options):
        """Kernels compute infinities and NaN in lanes that they then discard."""
        with np.errstate(all="ignore"):
            return run(self, *arguments, **options)

    def cast_to_nearest(self, source, dtype):
        """The interpreter truncates to bfloat16. Compiled code rounds to the nearest even."""
        if dtype.scalar != tl.bfloat16:
            return cast(self, source, dtype)
        rounded = torch.tensor(source.data).bfloat16()
        return TensorHandle(rounded.view(torch.uint16).numpy(), tl.bfloat16)

    monkeypatch.setattr(InterpretedFunction, "__call__", call_without_preparing_again)
    monkeypatch.setattr(InterpretedFunction, "run", run_without_warnings)
    monkeypatch.setattr(InterpreterBuilder, "cast_impl", cast_to_nearest)
    # It widens all integer arithmetic for an overflow check that only its debug mode then makes.
    options = interpreter.InterpreterOptions(sanitize_overflow=False)
    monkeypatch.setattr(interpreter.interpreter_builder, "options", options)
