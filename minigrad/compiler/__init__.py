"""`jit`: trace a function once, and replay it as native code.

dispatch    chooses between a replay, a new trace and the plain function
recording   runs one call under `trace` (`standins`, `floats`), `observer` (`source`, `disguise`),
            and `guards`
replay      assembles the Python `script` that checks the `arguments` and stores the results
simplify    removes repeated and dead work from the `program`
steps       writes the replay: NumPy calls, and stretches of `native` code between them
"""

from minigrad.compiler.dispatch import JitError, JitWarning, jit

__all__ = ["JitError", "JitWarning", "jit"]
