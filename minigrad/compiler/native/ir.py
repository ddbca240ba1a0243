"""Write LLVM IR as ordinary Python: `a * b + 1` on registers emits the instructions for it."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from minigrad.compiler.native.llvm import Target

DType: TypeAlias = np.dtype[Any]
Int: TypeAlias = Any  # a Python integer, or a register that holds one

BOOL, BYTE, I32, I64 = map(np.dtype, ("bool", "uint8", "int32", "int64"))
F32, F64 = np.dtype("float32"), np.dtype("float64")


def type_of(dtype: DType, lanes: int = 1) -> str:
    if dtype.kind == "f":
        scalar = "float" if dtype.itemsize == 4 else "double"
    else:
        scalar = "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def _literal(value: Any, dtype: DType) -> str:
    if dtype.kind != "f":
        return str(bool(value)).lower() if dtype.kind == "b" else str(int(value))
    return "0x" + struct.pack(">d", np.float64(value).astype(dtype)).hex()


def _operator(
    floats: str, signed: str, unsigned: str = "", swap: bool = False
) -> Callable[..., Reg]:
    def method(self: Reg, other: Any) -> Reg:
        a, b = self.code.alike(other, self) if swap else self.code.alike(self, other)
        name = {"f": floats, "i": signed}.get(a.dtype.kind, unsigned or signed)
        return self.code.new(BOOL if "cmp" in name else a.dtype, a.lanes, f"{name} {a}, {b.name}")

    return method


class Reg:
    """A number, or a vector of `lanes` numbers. A scalar next to a vector is spread over it."""

    __slots__ = ("code", "dtype", "lanes", "name")

    def __init__(self, code: Code, name: str, dtype: DType, lanes: int) -> None:
        self.code, self.name, self.dtype, self.lanes = code, name, dtype, lanes

    def __str__(self) -> str:
        return f"{type_of(self.dtype, self.lanes)} {self.name}"

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", swap=True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", swap=True)
    __floordiv__, __mod__ = _operator("", "udiv"), _operator("", "urem")  # of counters only
    __and__, __or__, __xor__ = _operator("", "and"), _operator("", "or"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr", "lshr")
    __lt__ = _operator("fcmp olt", "icmp slt", "icmp ult")
    __le__ = _operator("fcmp ole", "icmp sle", "icmp ule")
    __gt__ = _operator("fcmp ogt", "icmp sgt", "icmp ugt")
    __ge__ = _operator("fcmp oge", "icmp sge", "icmp uge")
    equals = _operator("fcmp oeq", "icmp eq")
    differs = _operator("fcmp une", "icmp ne")
    either_is_nan = _operator("fcmp uno", "")

    def __neg__(self) -> Reg:
        if self.dtype.kind == "f":
            return self.code.new(self.dtype, self.lanes, f"fneg {self}")
        return 0 - self

    def __invert__(self) -> Reg:
        return self ^ -1

    def __abs__(self) -> Reg:
        if self.dtype.kind == "f":
            return self.call("fabs")
        return (self < 0).select(-self, self)

    def call(self, intrinsic: str, *others: Any) -> Reg:
        """One of LLVM's functions whose arguments and result all have one type."""
        args = self.code.alike(self, *others)
        lanes, listed = args[0].lanes, ", ".join(map(str, args))
        text = f"call {type_of(self.dtype, lanes)} @llvm.{intrinsic}({listed})"
        return self.code.new(self.dtype, lanes, text)

    def times_plus(self, factor: Any, term: Any) -> Reg:
        """self · factor + term, in one rounding where the processor can."""
        return self.call("fmuladd", factor, term)

    def scaled(self, exponent: Reg) -> Reg:
        """self · 2 to the integer `exponent`."""
        text = f"call {type_of(self.dtype, self.lanes)} @llvm.ldexp({self}, {exponent.astype(I32)})"
        return self.code.new(self.dtype, self.lanes, text)

    def select(self, yes: Any, no: Any) -> Reg:
        yes, no = self.code.alike(yes, no, lanes=self.lanes)
        return self.code.new(yes.dtype, yes.lanes, f"select {self}, {yes}, {no}")

    def astype(self, dtype: DType) -> Reg:
        old = self.dtype
        if dtype.kind == "b":
            return self if old.kind == "b" else self.differs(0)
        if type_of(old) == type_of(dtype):
            return Reg(self.code, self.name, dtype, self.lanes)
        grows = old.kind == "b" or dtype.itemsize > old.itemsize
        if old.kind == "f":
            how = ("fpext" if grows else "fptrunc") if dtype.kind == "f" else "fptosi"
        elif dtype.kind == "f":
            how = "sitofp" if old.kind == "i" else "uitofp"
        else:
            how = ("sext" if old.kind == "i" else "zext") if grows else "trunc"
        new = self.code.new(dtype, self.lanes, f"{how} {self} to {type_of(dtype, self.lanes)}")
        # A float that does not fit would otherwise poison all that depends on it.
        return self.code.new(dtype, self.lanes, f"freeze {new}") if how == "fptosi" else new

    def view(self, dtype: DType) -> Reg:
        return self.code.new(dtype, self.lanes, f"bitcast {self} to {type_of(dtype, self.lanes)}")

    def spread(self, lanes: int) -> Reg:
        if lanes == self.lanes:
            return self
        text = f"insertelement {type_of(self.dtype, lanes)} poison, {self}, i32 0"
        return self.code.new(self.dtype, lanes, text).shuffle([0] * lanes)

    def shuffle(self, picks: Sequence[int], other: Reg | None = None) -> Reg:
        """Lanes picked from this vector and, counting on, from `other`."""
        if len(picks) == 1:
            return self.code.new(self.dtype, 1, f"extractelement {self}, i32 {picks[0]}")
        text = f"shufflevector {self}, {other or self}, {self.code.vector(picks, I32)}"
        return self.code.new(self.dtype, len(picks), text)

    def fold(self, combine: Callable[[Reg, Reg], Reg]) -> Reg:
        """Combine all lanes into one, by halves."""
        x = self
        while half := x.lanes // 2:
            x = combine(x.shuffle(range(half)), x.shuffle(range(half, 2 * half)))
        return x

    def any(self) -> Reg:
        if self.lanes == 1:
            return self
        return self.code.new(BOOL, 1, f"call i1 @llvm.vector.reduce.or({self})")


def is_near(stride: int, target: Target) -> bool:
    """Are entries this far apart best moved as one masked block, and shuffled?"""
    return target.has_masks and stride not in (0, 1) and abs(stride) <= 4


class Pointer:
    """An address. Adding to it counts in entries of `dtype`; a boolean takes a byte."""

    __slots__ = ("code", "dtype", "lanes", "name", "stored")

    def __init__(self, code: Code, name: str, dtype: DType, lanes: int = 1) -> None:
        self.code, self.name, self.dtype, self.lanes = code, name, dtype, lanes
        self.stored = BYTE if dtype.kind == "b" else dtype

    def __str__(self) -> str:
        return f"ptr {self.name}" if self.lanes == 1 else f"<{self.lanes} x ptr> {self.name}"

    def __add__(self, offset: Int) -> Pointer:
        if not isinstance(offset, Reg):
            if not offset:
                return self
            offset = self.code.constant(offset, I64)
        name = self.code.define(f"getelementptr {type_of(self.stored)}, {self}, {offset}")
        return Pointer(self.code, name, self.dtype, max(self.lanes, offset.lanes))

    def at(self, index: Sequence[Int], strides: Sequence[int]) -> Pointer:
        return self.__add__(dot(index, strides))

    def of(self, dtype: DType) -> Pointer:
        return Pointer(self.code, self.name, dtype)

    def follow(self, dtype: DType) -> Pointer:
        """The address that is stored here."""
        return Pointer(self.code, self.code.define(f"load ptr, {self}"), dtype)

    def load(self, lanes: int = 1, stride: int = 1, mask: Reg | None = None) -> Reg:
        """`lanes` entries, `stride` apart. Lanes outside the mask touch no memory, and are 0."""
        if self.lanes == 1 and not stride:
            lanes = 1
        if self._is_near(lanes, stride):
            first, places, among = self._span(lanes, stride, mask)
            return first.load(among.lanes, 1, among).shuffle(places)
        code, kind, align = self.code, type_of(self.stored, lanes), self.stored.itemsize
        how, place, mask = self._access(lanes, stride, mask)
        if mask is None:
            text = f"load {kind}, {place}, align {align}"
        else:
            how, start = how or "load", place.replace(" %", f" align {align} %")
            text = f"call {kind} @llvm.masked.{how}({start}, {mask}, {kind} zeroinitializer)"
        return code.new(self.stored, lanes, text).astype(self.dtype)

    def store(self, value: Reg, lanes: int = 1, stride: int = 1, mask: Reg | None = None) -> None:
        value = value.astype(self.stored).spread(max(lanes, value.lanes))
        align = self.stored.itemsize
        if self._is_near(value.lanes, stride):
            first, places, among = self._span(value.lanes, stride, mask)
            picks = [places.index(k) if k in places else 0 for k in range(among.lanes)]
            return first.store(value.shuffle(picks), mask=among)
        how, place, mask = self._access(value.lanes, stride, mask)
        if mask is None:
            return self.code.emit(f"store {value}, {place}, align {align}")
        how, start = "scatter" if how else "store", place.replace(" %", f" align {align} %")
        return self.code.emit(f"call void @llvm.masked.{how}({value}, {start}, {mask})")

    def _is_near(self, lanes: int, stride: int) -> bool:
        return lanes > 1 and self.lanes == 1 and is_near(stride, self.code.target)

    def _span(self, lanes: int, stride: int, mask: Reg | None) -> tuple[Pointer, list[int], Reg]:
        """The memory that the lanes span: its start, their places, and a mask of those."""
        first = min(0, stride * (lanes - 1))
        places = [stride * lane - first for lane in range(lanes)]
        picks = [
            places.index(k) if k in places else lanes for k in range(1 << max(places).bit_length())
        ]
        yes, no = (self.code.constant(truth, BOOL, lanes) for truth in (True, False))
        return self + first, places, (mask or yes).shuffle(picks, no)

    def _access(self, lanes: int, stride: int, mask: Reg | None) -> tuple[str, str, Reg | None]:
        if lanes == 1 or (stride == 1 and self.lanes == 1):
            return "", str(self), mask if lanes > 1 else None
        offsets = [stride * lane for lane in range(lanes)]
        places = self + self.code.vector(offsets, I32 if abs(offsets[-1]) < 2**28 else I64)
        return "gather", str(places), mask or self.code.constant(True, BOOL, lanes)

    def prefetch(self) -> None:
        """Ask for this line of memory in the second-level cache. Any address is harmless."""
        self.code.emit(f"call void @llvm.prefetch({self}, i32 0, i32 2, i32 1)")


class Variable:
    """A register that can be assigned, as a loop needs."""

    def __init__(self, initial: Reg) -> None:
        self.code, self.dtype, self.lanes = initial.code, initial.dtype, initial.lanes
        self.name = self.code.allocate(type_of(self.dtype, self.lanes))
        self.set(initial)

    def get(self) -> Reg:
        text = f"load {type_of(self.dtype, self.lanes)}, ptr {self.name}"
        return self.code.new(self.dtype, self.lanes, text)

    def set(self, value: Reg) -> None:
        self.code.emit(f"store {value.spread(self.lanes)}, ptr {self.name}")


class Code:
    """The body of one function."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.head: list[str] = []
        self.lines: list[str] = []
        self.count = 0
        self.has_loops = True  # if not, a call into libm costs no more than code in line

    def function(self, signature: str) -> str:
        wide = f'"min-legal-vector-width"="{8 * self.target.vector_bytes}"'
        return "\n".join([f"define {signature} nounwind {wide} {{", *self.head, *self.lines, "}"])

    def emit(self, line: str) -> None:
        self.lines.append(line)

    def label(self) -> str:
        self.count += 1
        return f"x{self.count}"

    def define(self, instruction: str) -> str:
        name = "%" + self.label()
        self.lines.append(f"{name} = {instruction}")
        return name

    def new(self, dtype: DType, lanes: int, instruction: str) -> Reg:
        return Reg(self, self.define(instruction), dtype, lanes)

    def allocate(self, kind: str) -> str:
        name = "%" + self.label()
        self.head.append(f"{name} = alloca {kind}")
        return name

    def constant(self, value: Any, dtype: DType, lanes: int = 1) -> Reg:
        text = _literal(value, dtype)
        return Reg(self, text if lanes == 1 else f"splat ({type_of(dtype)} {text})", dtype, lanes)

    def vector(self, values: Sequence[int], dtype: DType) -> Reg:
        items = ", ".join(f"{type_of(dtype)} {_literal(value, dtype)}" for value in values)
        return Reg(self, f"<{items}>", dtype, len(values))

    def integer(self, x: Int) -> Reg:
        return x if isinstance(x, Reg) else self.constant(x, I64)

    def alike(self, *items: Any, lanes: int = 1) -> list[Reg]:
        """Registers and Python numbers as registers of one type."""
        regs = [x for x in items if type(x) is Reg]
        lanes, dtype = max([lanes, *(x.lanes for x in regs)]), regs[0].dtype if regs else I64
        return [
            x.spread(lanes) if type(x) is Reg else self.constant(x, dtype, lanes) for x in items
        ]

    def first(self, count: Int, lanes: int) -> Reg | None:
        """A mask of the first `count` lanes; None if that is known to be all of them."""
        if not isinstance(count, Reg):
            return None if count >= lanes else self.vector([i < count for i in range(lanes)], BOOL)
        return self.vector(range(lanes), I32) < count.call("smin", lanes).astype(I32)

    def start(self, label: str) -> None:
        """Fall through into a new block."""
        self.lines += (f"br label %{label}", f"{label}:")

    @contextmanager
    def when(self, condition: Reg, rarely: bool = False) -> Iterator[None]:
        then, after = self.label(), self.label()
        odds = ', !prof !{!"branch_weights", i32 1, i32 10000}' if rarely else ""
        self.lines += (f"br {condition}, label %{then}, label %{after}{odds}", f"{then}:")
        yield
        self.start(after)

    @contextmanager
    def loop(self, start: Int, stop: Int, step: int = 1) -> Iterator[Int]:
        """`for i in range(start, stop, step)`, which must not be empty."""
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= step:
            yield start
            return
        before, body, latch, after, following = (self.label() for _ in range(5))
        self.start(before)
        self.start(body)
        i = self.new(
            I64, 1, f"phi i64 [{self.integer(start).name}, %{before}], [%{following}, %{latch}]"
        )
        yield i
        self.start(latch)
        self.emit(f"%{following} = add nsw {i}, {step}")
        again = Reg(self, f"%{following}", I64, 1) < stop
        self.lines += (f"br {again}, label %{body}, label %{after}", f"{after}:")


def dot(indices: Sequence[Int], strides: Sequence[int]) -> Int:
    """Σ index · stride, with no instruction for what is known already."""
    terms = [i if stride == 1 else i * stride for i, stride in zip(indices, strides) if stride]
    known = sum(term for term in terms if not isinstance(term, Reg))
    regs = [term for term in terms if isinstance(term, Reg)] + [known] * bool(known)
    return sum(regs[1:], regs[0]) if regs else 0


def unravel(flat: Int, lengths: Sequence[int]) -> list[Int]:
    """The position along each axis of the entry number `flat`."""
    position = []
    for n in lengths[:0:-1]:
        position.append(flat % n)
        flat = flat // n
    return [flat, *position[::-1]] if lengths else []
