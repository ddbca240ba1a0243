"""The only module that touches llvmlite: IR text goes in, and machine code comes out."""

from __future__ import annotations

import weakref
from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding

binding.initialize_native_target()
binding.initialize_native_asmprinter()


class Target(NamedTuple):
    """The processor to generate code for."""

    triple: str
    cpu: str
    features: str = ""

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512bw") else 32 if self.has("avx2") else 16

    @property
    def registers(self) -> int:
        return 32 if self.has("avx512bw") or self.is_arm else 16

    @property
    def has_masks(self) -> bool:
        """Is a masked load or store as quick as a plain one?"""
        return self.has("avx512bw")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))


@cache
def host() -> Target:
    features = binding.get_host_cpu_features().flatten()
    return Target(binding.get_process_triple(), binding.get_host_cpu_name(), features)


def _prepare(text: str, target: Target, context: Any = None) -> tuple[Any, Any]:
    machine = binding.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=1, jit=True
    )
    module = binding.parse_assembly(text, context)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    # The vectors are explicit, so all that is left to do is to put variables into registers.
    passes = binding.create_new_function_pass_manager()
    passes.add_sroa_pass()
    builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(0))
    for function in module.functions:
        if not function.is_declaration:
            passes.run(function, builder)
    return module, machine


def _close(*parts: Any) -> None:
    for part in parts:
        part.close()


class Library:
    """Machine code in this process's memory. It is freed with this object.

    It has an LLVM context of its own, or the module's types and constants would never be freed.
    """

    def __init__(self, text: str, target: Target) -> None:
        context = binding.create_context()
        self.engine = binding.create_mcjit_compiler(*_prepare(text, target, context))
        # Left to the cycle collector, the context could go first, and take the process with it.
        self.free = weakref.finalize(self, _close, self.engine, context)
        self.free.atexit = False
        self.engine.finalize_object()

    def keep_for_ever(self) -> None:
        _, _, parts, _ = self.free.detach() or (None, None, (), None)
        for part in parts:
            part.detach()

    def address(self, name: str) -> int:
        return self.engine.get_function_address(name)  # type: ignore[no-any-return]


def assembly(text: str, target: Target) -> str:
    """The assembly code for any target, whether or not this machine can run it."""
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    module, machine = _prepare(text, target)
    module.verify()
    return machine.emit_assembly(module)  # type: ignore[no-any-return]
