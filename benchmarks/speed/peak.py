"""The machine's float32 multiply-add peak, measured with a loop that does nothing else."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from timeit import repeat

import llvmlite.binding as llvm

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
ROUNDS = 10_000_000


def loop_ir(lanes: int, chains: int) -> str:
    """A loop over independent chains of multiply-adds, enough of them to hide the latency."""
    vector, fma = f"<{lanes} x float>", f"@llvm.fmuladd.v{lanes}f32"

    def each(line: str) -> str:
        return "\n".join(line.replace("#", str(chain)) for chain in range(chains))

    # Volatile accesses keep the compiler from merging the chains or dropping them.
    return f"""
        declare {vector} {fma}({vector}, {vector}, {vector})
        define void @spin(ptr %data) "min-legal-vector-width"="{32 * lanes}" {{
        entry:
          %factor = load volatile {vector}, ptr %data, align 4
          {each(f"%start# = load volatile {vector}, ptr %data, align 4")}
          br label %loop
        loop:
          %round = phi i64 [0, %entry], [%next, %loop]
          {each(f"%sum# = phi {vector} [%start#, %entry], [%new#, %loop]")}
          {each(f"%new# = call {vector} {fma}({vector} %factor, {vector} %factor, {vector} %sum#)")}
          %next = add i64 %round, 1
          %done = icmp eq i64 %next, {ROUNDS}
          br i1 %done, label %exit, label %loop
        exit:
          {each(f"store volatile {vector} %new#, ptr %data, align 4")}
          ret void
        }}"""


def host_has(feature: str) -> bool:
    """Whether the processor has a feature, by LLVM's name for it."""
    return bool(llvm.get_host_cpu_features().get(feature.lower()))


@cache
def peak(target: str = "") -> float:
    """FLOP/s on all cores, with the host's widest vectors or, for the target "AVX2", with that one's."""
    lanes = 16 if host_has("avx512f") and target != "AVX2" else 8 if host_has("avx") else 4
    chains = 12 if host_has("sse2") else 24  # x86 may have only 16 registers
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    )
    with llvm.create_mcjit_compiler(llvm.parse_assembly(loop_ir(lanes, chains)), machine) as engine:
        engine.finalize_object()
        spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("spin"))

        def on_every_core() -> None:
            list(pool.map(spin, [(ctypes.c_float * lanes)(*[1] * lanes) for _ in range(CORES)]))

        with ThreadPoolExecutor(CORES) as pool:
            seconds = min(repeat(on_every_core, number=1, repeat=100))  # a low reading would flatter every share
    return 2 * lanes * chains * ROUNDS * CORES / seconds
