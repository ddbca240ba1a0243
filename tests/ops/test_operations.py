"""Every registered operation, against NumPy, finite differences, a loop and eager execution."""

import pytest
from hypothesis import Phase, given, settings

from minigrad.core import OPERATIONS
from tests.ops.domains import DOMAINS
from tests.ops.properties import Example

# An operation that this release of NumPy lacks has nothing to be compared with.
NAMES = [name for name, d in DOMAINS.items() if d.original or d.reference or d.function]
# A few examples each by default; `--hypothesis-profile explore` takes a hundred new ones.
EXAMPLES = 10 if settings().derandomize else 100


def test_every_operation_has_a_domain():
    assert sorted(OPERATIONS.keys() - DOMAINS.keys()) == []


def check_operation(name, phases=tuple(Phase)):
    """Check the uncompiled forms on some calls, and return those."""
    domain, seen = DOMAINS[name], []

    @settings(max_examples=EXAMPLES, phases=phases, database=None, report_multiple_bugs=False)
    @given(domain.calls())
    def check(call):
        seen.append(example := Example(domain, call))
        example.check_values()
        example.check_plain_arrays()
        example.check_single_precision()
        if not domain.flat:
            example.check_derivatives()
        if not domain.dynamic:
            example.check_batched()
            example.check_mixed_arguments()

    check()
    return seen


@pytest.mark.parametrize("name", NAMES)
def test_operation(name):
    domain, seen = DOMAINS[name], check_operation(name)
    assert any(example.has_gradient() for example in seen) != domain.flat
    if not domain.dynamic:
        max(seen, key=lambda example: sum(x.size for x in example.point)).check_compiled()
