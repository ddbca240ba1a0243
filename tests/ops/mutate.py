"""Does the suite notice a wrong derivative rule? Outside the default run:

python -m tests.ops.mutate [PRIMITIVE ...]

For each argument of each primitive, the gradient is given a wrong sign, and then a wrong factor.
Each fault is tried on the seeded checks of the operations that are seen to use that rule.
"""

import gc
import sys
import warnings
from collections import defaultdict
from contextlib import ExitStack, contextmanager

from hypothesis import Phase

import tests.conftest  # noqa: F401 (the seeded profile has to be in place first)
from minigrad.core import Primitive
from minigrad.nn import dense
from minigrad.ops.indexing import Patch, Scratch
from minigrad.ops.routines import ties
from tests.ops import test_operations

FAULTS = {"sign": -1.0, "factor": 1.01}


def primitives():
    found = [x for x in gc.get_objects() if isinstance(x, Primitive) and x.differentiable]
    # This one occurs only inside the formula of another primitive, so its rule never runs.
    return [op for op in found if op is not dense._weighted]


@contextmanager
def altered(op, change):
    """Pass each gradient that the rules of `op` give through `change(position, gradient)`."""
    original = op.vjp

    def vjp(g, out, args, params, wanted, careful):
        parts = enumerate(original(g, out, args, params, wanted, careful))
        return [change(k, x) if x is not None and wanted[k] else x for k, x in parts]

    op.vjp = vjp
    try:
        yield
    finally:
        del op.vjp


def scaled(part, factor):
    if isinstance(part, Patch):
        return part._replace(values=part.values * factor)
    return (part.array if isinstance(part, Scratch) else part) * factor


def passes(name):
    try:
        test_operations.check_operation(name, [Phase.generate])
    except AssertionError:
        return False
    return True


def survey(ops):
    """For each rule, the operations whose checks run it."""
    users = defaultdict(dict)

    def spy(op):
        def note(k, part):
            users[op, min(k, 2)][name] = None  # a list of arguments has one rule for all
            return part

        return altered(op, note)

    with ExitStack() as stack:
        for op in ops:
            stack.enter_context(spy(op))
        for name in test_operations.NAMES:
            assert passes(name), f"{name} fails with no fault planted"
    return users


def declared(op):
    """The arguments that have a rule, other than one that refuses."""
    rules = enumerate(op.rules)
    return [k for k, rule in rules if rule and "_fixed" not in rule.__qualname__] or [0]


def main(chosen):
    warnings.simplefilter("ignore")
    ops = [op for op in primitives() if not chosen or op.name in chosen]
    users = survey(ops)
    rules = dict.fromkeys([(op, k) for op in ops for k in declared(op)] + list(users))
    rules.pop((ties.reported, 1), None)  # a signal, not a derivative
    missed = []
    for op, position in rules:
        # The operation of the same name is the likeliest to notice, so it goes first.
        names = sorted(users[op, position], key=lambda name: not name.endswith(op.name))
        for fault, factor in FAULTS.items():

            def plant(k, part, position=position, factor=factor):
                return scaled(part, factor) if k == position else part

            with altered(op, plant):
                if all(map(passes, names)):
                    missed.append(f"{op.name}, argument {position}: {fault} ({len(names)} users)")
                    print("missed:", missed[-1], flush=True)
    planted = len(FAULTS) * len(rules)
    print(f"{len(ops)} primitives, {len(rules)} rules: caught {planted - len(missed)} of {planted}")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
