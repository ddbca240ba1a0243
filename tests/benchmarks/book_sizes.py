"""The `book` step on networks of other sizes: python -m tests.benchmarks.book_sizes"""

from tests.benchmarks import engines, harness, workloads

NETWORKS = [
    ([2, 8, 1], 4),
    ([64, 30, 10], 10),
    ([784, 10], 10),
    ([784, 30, 10], 1),
    ([784, 30, 10], 100),
    ([784, 100, 10], 10),
    ([784, 30, 30, 30, 30, 10], 10),
    ([301, 77, 13], 17),
    ([784, 300, 100, 10], 32),
]

if __name__ == "__main__":
    cases = [
        workloads.case("book", f"{'-'.join(map(str, widths))} × {n}", widths=widths, batch=n)
        for widths, n in NETWORKS
    ]
    parser = harness.parser(__doc__, ["minigrad", "minigrad-eager", "torch", "jax"])
    harness.run(engines.__name__, cases, parser.parse_args(), engines.forms)
