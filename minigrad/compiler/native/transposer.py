"""Transposing in registers, a square of vectors at a time. One function serves all kernels."""

from __future__ import annotations

from minigrad.compiler.native.ir import I64, Code, DType, Pointer, Reg
from minigrad.compiler.native.llvm import Target

_PARAMETERS = ("stride", "width", "rows", "columns")


def transpose(
    source: Pointer, stride: int, target: Pointer, width: int, rows: int, columns: int
) -> None:
    """target[c · width + r] = source[r · stride + c]. Rows are padded to a whole vector."""
    numbers = ", ".join(f"i64 {n}" for n in (stride, width, rows, columns))
    source.code.emit(f"call void @transpose_{source.dtype}({source}, {target}, {numbers})")


def definition(dtype: DType, machine: Target) -> str:
    code, lanes = Code(machine), machine.vector_bytes // dtype.itemsize
    source, target = Pointer(code, "%source", dtype), Pointer(code, "%target", dtype)
    stride, width, rows, columns = (Reg(code, f"%{name}", I64, 1) for name in _PARAMETERS)

    def square(starts: list[Pointer], r: Reg, c: Reg, mask: Reg | None) -> None:
        vectors = _transposed([(start + c).load(lanes, 1, mask) for start in starts])
        place = target + (c * width + r)
        for k, vector in enumerate(vectors):
            place.store(vector, mask=mask and (c + k < columns).spread(lanes))
            place += width

    with code.loop(0, rows, lanes) as r:
        starts = [source + (r + k).call("smin", rows - 1) * stride for k in range(lanes)]
        with code.when(columns >= lanes), code.loop(0, columns, lanes) as c:
            square(starts, r, c.call("smin", columns - lanes), None)  # the last one overlaps
        with code.when(columns < lanes):
            square(starts, r, code.integer(0), code.first(columns, lanes))
    code.emit("ret void")
    numbers = ", ".join(f"i64 %{name}" for name in _PARAMETERS)
    return code.function(f"void @transpose_{dtype}(ptr %source, ptr %target, {numbers})")


def _transposed(vectors: list[Reg]) -> list[Reg]:
    """Interleave the first half with the second; log₂ n rounds of that transpose n × n."""
    n = len(vectors)
    low = [k // 2 + n * (k % 2) for k in range(n)]
    high = [k + n // 2 for k in low]
    for _ in range(n.bit_length() - 1):
        pairs = zip(vectors[: n // 2], vectors[n // 2 :])
        vectors = [a.shuffle(picks, b) for a, b in pairs for picks in (low, high)]
    return vectors
