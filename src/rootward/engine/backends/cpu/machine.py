"""Processors, their vector registers, and turning LLVM IR into machine code for them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from llvmlite import binding, ir

from rootward.storage.atomic import replacing


class Target(NamedTuple):
    triple: str
    processor: str
    features: str

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def lanes(self) -> int:
        """Floats in a vector register: AVX-512, AVX2, or else SSE2 or NEON."""
        features = self.features.split(",")
        return 16 if "+avx512f" in features else 8 if "+avx2" in features else 4

    @property
    def tile(self) -> tuple[int, int]:
        """The rows and vectors of a product that fit in registers, of which there are 16 or 32."""
        return (6, 4) if self.lanes == 16 or not self.is_x86 else (6, 2) if self.lanes == 8 else (4, 2)

    @property
    def panel(self) -> int:
        return self.lanes * self.tile[1]


@cache
def host() -> Target:
    return Target(binding.get_process_triple(), binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten())


def _machine(target: Target) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    kind = binding.Target.from_triple(target.triple)
    return kind.create_target_machine(target.processor, target.features, opt=2, jit=True)


def emit(module: ir.Module, target: Target, form: str = "object") -> Any:
    """The module's "object" code or its "assembly", after a few passes: it is already vectorised and unrolled."""
    with _machine(target) as machine, binding.create_context() as context:
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        with binding.parse_assembly(str(module), context) as parsed:
            parsed.verify()
            tuning = binding.create_pipeline_tuning_options(speed_level=1)
            tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False
            with binding.create_pass_builder(machine, tuning) as passes:
                manager = passes.getModulePassManager()
                manager.run(parsed, passes)
                binding.NewPassManager._dispose(manager)  # `close` finds another method first, and frees nothing
                manager.detach()
            return getattr(machine, f"emit_{form}")(parsed)


def cached(write: Callable[[Target], ir.Module], target: Target) -> bytes:
    """The object code of a module that follows from this folder's source alone, kept beside its bytecode."""
    folder = Path(__file__).parent
    key = sha256(repr((write.__qualname__, target, binding.llvm_version_info)).encode())
    for source in sorted(folder.glob("*.py")):
        key.update(source.read_bytes())
    path = folder / "__pycache__" / f"{key.hexdigest()[:32]}.o"
    with suppress(OSError):
        return path.read_bytes()
    code = emit(write(target), target)
    with suppress(OSError), replacing(path) as file:  # a read-only installation compiles it in each process
        file.write(code)
    return code


class Loaded:
    """Machine code, which lives as long as this does."""

    def __init__(self, code: bytes, target: Target) -> None:
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine(target))
        self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, function: str) -> int:
        return self._engine.get_function_address(function)
