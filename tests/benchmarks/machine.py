"""Describe this machine as JSON, with the peak of its arithmetic as measured."""

import ctypes
import json
import os
import platform
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distributions
from time import perf_counter

import llvmlite.binding as llvm

PACKAGES = {"minigrad", "numpy", "llvmlite", "torch", "jax", "autograd"}
ROUNDS = 10_000_000


def multiply_adds(lanes, chains):
    """A loop of independent multiply-adds on registers: nothing can compute faster."""
    vector, each = f"<{lanes} x float>", range(chains)
    fma = f"{vector} @llvm.fmuladd.v{lanes}f32"
    return "\n".join(
        [
            f"declare {fma}({vector}, {vector}, {vector})",
            "define void @spin(ptr %p) { entry:",
            *(f"%s{i} = load volatile {vector}, ptr %p, align 4" for i in [*each, "x"]),
            "br label %loop",
            "loop: %n = phi i64 [0, %entry], [%next, %loop]",
            *(f"%a{i} = phi {vector} [%s{i}, %entry], [%b{i}, %loop]" for i in each),
            *(f"%b{i} = call {fma}({vector} %sx, {vector} %sx, {vector} %a{i})" for i in each),
            f"%next = add i64 %n, 1  %more = icmp ult i64 %next, {ROUNDS}",
            "br i1 %more, label %loop, label %done  done:",
            *(f"store volatile {vector} %b{i}, ptr %p, align 4" for i in each),
            "ret void }",
        ]
    )


def peak(cores):
    """float32 operations a second, on all cores at once."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    lanes = 16 if features.get("avx512f") else 8 if features.get("avx") else 4
    chains = 14 if lanes == 8 else 24  # as many as stay in registers
    target = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), features.flatten()
    )
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(multiply_adds(lanes, chains)), target)
    engine.finalize_object()
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("spin"))
    times = []
    with ThreadPoolExecutor(cores) as pool:
        for _ in range(10):
            start = perf_counter()
            list(pool.map(spin, [(ctypes.c_float * lanes)() for _ in range(cores)]))
            times.append(perf_counter() - start)
    return 2 * lanes * chains * ROUNDS * cores / min(times)


if __name__ == "__main__":
    cores = len(os.sched_getaffinity(0)) if platform.system() == "Linux" else os.cpu_count()
    versions = {d.name: d.version for d in distributions() if d.name in PACKAGES}
    versions = {"Python": platform.python_version()} | dict(sorted(versions.items()))
    cpu = llvm.get_host_cpu_name()
    print(json.dumps({"cpu": cpu, "cores": cores, "peak": peak(cores), "versions": versions}))
