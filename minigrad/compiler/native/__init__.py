"""The native back end. In the order of its passes:

support     which operations have a native form
lower       primitives become a few kinds of node (`values`, `lower_products`)
fuse        nodes gather into groups, one for each kernel
schedule    results get their `layout`, and `plan_loops` or `plan_tiles` shapes each kernel
loops       IR for elementwise work and reductions (`body`, `maps`, `functions`, `ir`)
tiles       IR for products (`transposer`)
stretch     `llvm` compiles the kernels, and `memory` places the buffers
runtime     one native call runs them all, on `threads`
"""

from minigrad.compiler.native.stretch import Stretch
from minigrad.compiler.native.support import is_native

__all__ = ["Stretch", "is_native"]
