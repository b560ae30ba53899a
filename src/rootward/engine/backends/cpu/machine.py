"""Processors, their vector registers, and turning LLVM IR into machine code for them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding, ir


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


@contextmanager
def _optimised(module: ir.Module, target: Target, context: Any) -> Iterator[tuple[Any, Any]]:
    """The module after a few passes, and its target machine. The code is already vectorised and unrolled."""
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    kind = binding.Target.from_triple(target.triple)
    machine = kind.create_target_machine(target.processor, target.features, opt=2, jit=True)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    with binding.parse_assembly(str(module), context) as parsed:
        parsed.verify()
        tuning = binding.create_pipeline_tuning_options(speed_level=1)
        tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False
        with binding.create_pass_builder(machine, tuning) as passes, passes.getModulePassManager() as manager:
            manager.run(parsed, passes)
        yield parsed, machine


def assembly(module: ir.Module, target: Target) -> str:
    with binding.create_context() as context, _optimised(module, target, context) as (parsed, machine):
        return machine.emit_assembly(parsed)


class Loaded:
    """A module's machine code, which lives as long as this does. LLVM's own memory is freed as soon as it is made."""

    def __init__(self, module: ir.Module, target: Target) -> None:
        with binding.create_context() as context, _optimised(module, target, context) as (parsed, machine):
            code = machine.emit_object(parsed)
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
        self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, function: str) -> int:
        return self._engine.get_function_address(function)
