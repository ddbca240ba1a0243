"""Ten workloads on minigrad and its peers. Run from the top of the checkout, on a quiet machine.

python -m tests.benchmarks --without torch.compile --json results.json --chart speed.svg
python -m tests.benchmarks book cnn --engines minigrad jax
python -m tests.benchmarks --random 1 2 3
"""

from tests.benchmarks import engines, harness, workloads

parser = harness.parser(__doc__, list(engines.MODULES))
parser.add_argument("--random", nargs="+", type=int, metavar="SEED", help="draw the sizes")
options = parser.parse_args()
if options.random:
    cases = [workloads.random_case(w, seed) for seed in options.random for w in workloads.WORKLOADS]
else:
    cases = [workloads.case(name) for name in workloads.WORKLOADS]
harness.run(engines.__name__, cases, options, engines.forms)
