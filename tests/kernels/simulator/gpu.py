"""Puts a simulated H100 under Triton's own JIT, driver and C launcher.

The tensors stay on the CPU. This needs a process of its own, without Triton's interpreter.
"""

import ctypes
import os
import subprocess
import threading
from pathlib import Path

import torch
import triton
from triton.backends.nvidia import driver as nvidia

from tests.kernels.simulator import ptx
from tests.kernels.simulator.machine import Machine
from tests.kernels.simulator.memory import GlobalMemory
from viewfuse.kernels import _launch
from viewfuse.ops import _loss_operator, _opinion_operator

Execute = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_void_p, *[ctypes.c_uint] * 3, ctypes.POINTER(ctypes.c_void_p)
)


class SimulatedGpu:
    """With `execute=False` a launch does nothing, which leaves only the host's share of a call."""

    def __init__(self, folder, *, execute=True):
        self.loaded = []  # the handle of each kernel that Triton has loaded
        self.launches = []  # the global memory of each launch, with its traffic
        self.tamper = lambda source: source  # edits the PTX, to plant a fault
        self._sources = {}
        self._call = threading.local()

        library = self._build_driver(Path(folder))
        driver = nvidia.CudaDriver()
        driver.get_current_device = lambda: 0
        driver.get_current_stream = lambda device: 0
        driver.get_device_capability = lambda device: (9, 0)
        triton.runtime.driver.set_active(driver)
        triton.knobs.runtime.kernel_load_end_hook.add(self._on_load)
        for module in (_loss_operator, _opinion_operator):
            module.launchers = lambda backend, evidence: _launch
        if execute:
            driver.launcher_cls = self._watching_launcher()
            self._callback = Execute(self._on_launch)
            address = ctypes.cast(self._callback, ctypes.c_void_p).value
            ctypes.c_void_p.in_dll(library, "execute").value = address

    @staticmethod
    def _build_driver(folder):
        library, source = folder / "libcuda.so.1", Path(__file__).with_name("driver.c")
        flags = ["-shared", "-fPIC", f"-Wl,-soname,{library.name}", f"-I{nvidia.include_dirs[0]}"]
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        os.environ["TRITON_LIBCUDA_PATH"] = str(folder)
        torch.cuda.is_available()  # a GPU build of PyTorch must look for its driver before this
        return ctypes.CDLL(str(library))

    def _on_load(self, module, function, name, files, digest):
        self.loaded.append(function)
        self._sources[function] = Path(files[f"{name}.ptx"]).read_text()

    def _watching_launcher(self):
        call = self._call

        class Launcher(nvidia.CudaLauncher):
            """Notes which tensors a kernel may touch, and raises the simulator's own errors."""

            def __call__(self, *arguments):
                call.tensors = [x for x in arguments if isinstance(x, torch.Tensor)]
                call.error = None
                try:
                    super().__call__(*arguments)
                except RuntimeError as error:
                    raise call.error or error from None

        return Launcher

    def _on_launch(self, function, programs, threads, shared_bytes, addresses):
        try:
            program = ptx.parse(self.tamper(self._sources[function]))
            parameters = {
                name: int.from_bytes(ctypes.string_at(addresses[i], size), "little")
                for i, (name, size) in enumerate(program.parameters)
            }
            memory = GlobalMemory(self._call.tensors)
            Machine(program, parameters, programs, threads, shared_bytes, memory).run()
            self.launches.append(memory)
        except Exception as error:  # it cannot pass through the C code that called us
            self._call.error = error
            return 1
        return 0
