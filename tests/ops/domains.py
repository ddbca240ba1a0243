"""The inputs on which each operation is checked. An operation that is missing here fails."""

import functools

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

import minigrad as mg
from minigrad import nn
from minigrad.core import OPERATIONS
from minigrad.testing import POSITIVE, REAL, UNIT
from tests.ops.drawing import DOMAINS, Call, domain, elementwise

__all__ = ["DOMAINS"]

PROBABILITY = (0.05, 0.95)
both = functools.partial(domain, complex=True)
flat = functools.partial(domain, flat=True)

# Elementwise

elementwise("add subtract multiply", REAL, REAL, complex=True)
elementwise("divide", REAL, POSITIVE, complex=True)
elementwise("float_power", POSITIVE, REAL, complex=True)
both(
    "power",
    lambda d: d.pick(
        Call(*d.broadcastable(POSITIVE, REAL)),
        Call(d.array(), d.pick(2, 3, 0, 1)),
        Call(1.7, d.array()),
    ),
)
elementwise("remainder fmod divmod", REAL, POSITIVE)
elementwise("maximum minimum fmax fmin logaddexp logaddexp2 arctan2 hypot copysign", REAL, REAL)
elementwise("nextafter", REAL, (3, 4))
elementwise(
    """negative positive absolute square exp exp2 expm1 sin cos sinh cosh conjugate real imag sinc
    sign copy real_if_close""",
    REAL,
    complex=True,
)
elementwise("fabs deg2rad radians rad2deg degrees modf frexp i0", REAL)
elementwise("reciprocal sqrt log log1p log2 log10", POSITIVE, complex=True)
elementwise("cbrt", POSITIVE)
elementwise("tan tanh arcsin arccos arctan arcsinh arctanh", UNIT, complex=True)
elementwise("arccosh", (1.2, 3), complex=True)
elementwise("emath.sqrt emath.log emath.log2 emath.log10", (-3, -0.2))
elementwise("emath.arcsin emath.arccos emath.arctanh", UNIT, complex=True)
elementwise("emath.power", (-3, -0.2), REAL)
elementwise("emath.logn", (2, 3), (-3, -0.2))
elementwise("clip", REAL, (-1, 0), (0, 1))
elementwise("sigmoid", REAL, reference=special.expit)
elementwise("softplus", REAL, reference=lambda x: np.logaddexp(0, x))
elementwise("relu", REAL, reference=lambda x: np.maximum(x, 0))
elementwise("erf", (-4, 4), reference=special.erf)
both("angle", lambda d: Call(d.array(), deg=d.flag()))
domain("ldexp", lambda d: Call(d.array(), d.integers(d.shape, -3, 3)))
domain("heaviside", lambda d: Call(d.integers(None, -1, 1), d.like()))
domain("astype", lambda d: Call(d.array(), d.pick(np.float64, np.complex128)))
both(
    "where",
    lambda d: Call(x=d.array(), c=d.mask(), y=d.array(d.shape[1:])),
    function=lambda c, x, y: np.where(c, x, y),
)
both("nan_to_num", lambda d: Call(d.gappy(), nan=d.pick(0.0, 1.5)))

elementwise(
    "equal not_equal less less_equal greater greater_equal isclose allclose", REAL, REAL, flat=True
)
elementwise("logical_and logical_or logical_xor array_equal array_equiv", REAL, REAL, flat=True)
elementwise("floor_divide", REAL, POSITIVE, flat=True)
elementwise(
    "floor ceil trunc rint fix signbit spacing logical_not isposinf isneginf", REAL, flat=True
)
elementwise(
    "isnan isinf isfinite isreal iscomplex zeros_like ones_like", REAL, flat=True, complex=True
)
elementwise("empty_like", REAL, flat=True, reference=np.zeros_like)
domain("full_like", lambda d: Call(d.array(), d.array(())))
flat("round around", lambda d: Call(d.array(), d.int(0, 1)))
flat(
    "bitwise_and bitwise_or bitwise_xor left_shift right_shift gcd lcm",
    lambda d: Call(d.integers(None, 0, 20), d.integers(d.shape[1:], 0, 6)),
)
flat("invert bitwise_count packbits", lambda d: Call(d.integers(None, 0, 9)))
flat("unpackbits", lambda d: Call(d.integers([2], 0, 255).then(np.uint8)))

# Reductions


def reduction(d, x=None, **options):
    return Call(x or d.array(), axis=d.axes(), keepdims=d.flag(), **options)


def spread(d, x):
    return Call(x, axis=d.axis_or_none(), keepdims=d.flag(), ddof=d.pick(0, 0.5))


def weighted(d):
    x, axis = d.ranked(), d.axis()
    weights = d.array(d.pick(d.shape, [d.shape[axis]]), POSITIVE, real=True)
    return Call(x, axis, d.pick(weights, None), d.flag(), keepdims=d.flag())


def quantile(whole, skips_nan):
    def arguments(d):
        x, axis = d.gappy() if skips_nan else d.ranked(), d.axis_or_none()
        q = d.array(d.dims(0, 1), (0.02 * whole, 0.98 * whole))
        method = d.pick("linear", "linear", "hazen", "weibull", "lower", "midpoint", "inverted_cdf")
        return Call(x, d.pick(q, 0.3 * whole), axis, method=method, keepdims=d.flag())

    return arguments


def covariance(d):
    x, rowvar = d.ranked(2, 2, side=3), d.flag()
    n, y = d.shape[rowvar], d.pick(None, d.like())
    weights = d.pick(None, d.array([n], POSITIVE, real=True))
    return Call(x, y, rowvar, d.flag(), fweights=d.pick(None, np.arange(n) + 1), aweights=weights)


both("sum prod", lambda d: reduction(d, d.array(), **d.pick({}, {"where": d.mask(), "initial": 2})))
domain(
    "max min", lambda d: reduction(d, d.array(), **d.pick({}, {"where": d.mask(), "initial": 0.1}))
)
both("mean", reduction)
domain("ptp", reduction)
domain("minmax", reduction, reference=lambda a, **given: (a.min(**given), a.max(**given)))
domain("median", lambda d: Call(d.ranked(), d.axis_or_none(), keepdims=d.flag()))
flat("any all count_nonzero", lambda d: reduction(d, d.integers(None, 0, 1)))
flat("argmax argmin", lambda d: Call(d.ranked(), d.axis_or_none(), keepdims=d.flag()))
flat("nanargmax nanargmin", lambda d: Call(d.gappy(), d.axis_or_none()))
both("var std", lambda d: spread(d, d.ranked(side=2)))
both("nanvar nanstd", lambda d: spread(d, d.gappy()))
both("nansum nanprod", lambda d: reduction(d, d.gappy()))
domain(
    "nanmean nanmax nanmin nanmedian",
    lambda d: Call(d.gappy(), d.axis_or_none(), keepdims=d.flag()),
)
both("cumsum cumprod", lambda d: Call(d.ranked(side=2), d.axis_or_none()))
both("nancumsum nancumprod", lambda d: Call(d.gappy(), d.axis_or_none()))
both(
    "cumulative_sum cumulative_prod",
    lambda d: Call(d.ranked(), axis=d.axis(), include_initial=d.flag()),
)
both("average", weighted)
both("cov", covariance)
both("corrcoef", lambda d: Call(d.ranked(1, 2, side=3), d.pick(None, d.like()), d.flag()))
domain("quantile", quantile(1, False))
domain("percentile", quantile(100, False))
domain("nanquantile", quantile(1, True))
domain("nanpercentile", quantile(100, True))
for name in ("softmax", "log_softmax"):
    domain(name, lambda d: Call(d.ranked(side=2), d.axes()), reference=getattr(special, name))
domain("logsumexp", lambda d: reduction(d, d.ranked()), reference=special.logsumexp)

# Shapes


def several(d, least=1):
    return [d.ranked(least), *[d.like() for _ in range(d.int(0, 2))]]


def cuts(d, least):
    return Call(d.array([4] * d.int(least, 3)), d.pick(2, [1, 3], [3, 9]))


def padding(d):
    x = d.ranked(1, 2, side=2)
    mode, options = d.pick(
        ("constant", {}),
        ("constant", {"constant_values": d.array([2])}),
        ("reflect", {"reflect_type": d.pick("even", "odd")}),
        ("symmetric", {"reflect_type": d.pick("even", "odd")}),
        ("edge", {}),
        ("wrap", {}),
        ("linear_ramp", {"end_values": (0.5, -1)}),
        (d.pick("mean", "median", "maximum", "minimum"), {"stat_length": d.pick(None, 2)}),
    )
    return Call(x, d.pick(1, (2, 0), (1, 4)), mode, **options)


both("reshape", lambda d: Call(d.array(), d.pick(-1, d.shape[::-1]), order=d.pick("C", "F")))
both("ravel", lambda d: Call(d.array(), d.pick("C", "F")))
both("transpose", lambda d: Call(d.array(), d.pick(d.order(), None)))
domain("swapaxes moveaxis rollaxis", lambda d: Call(d.ranked(), d.axis(), d.axis()))
domain("matrix_transpose linalg.matrix_transpose fliplr flipud", lambda d: Call(d.ranked(2)))
domain("expand_dims", lambda d: Call(d.array(), d.axis(1)))
domain("squeeze diagflat", lambda d: Call(d.array()))
domain("broadcast_to", lambda d: Call(d.array(), (2, *[max(n, 2) for n in d.shape])))
domain("broadcast_arrays", lambda d: Call(*d.broadcastable(REAL, REAL)))
domain("atleast_1d atleast_2d atleast_3d", lambda d: Call(*several(d, 0)))
both(
    "concatenate",
    lambda d: Call([*several(d), *[d.integers(d.shape, 1, 3)] * d.flag()], d.axis_or_none()),
)
both("stack", lambda d: Call(several(d, 0), d.axis(1)))
domain("hstack vstack dstack column_stack", lambda d: Call(several(d, 0)))
domain("append", lambda d: Call(d.ranked(), d.like(), d.axis_or_none()))
domain("block", lambda d: Call(d.pick([row := several(d, 0), row[::-1]], row)))
domain("split hsplit vsplit", lambda d: cuts(d, 2))
domain("dsplit", lambda d: cuts(d, 3))
domain("array_split", lambda d: Call(d.ranked(), d.pick(2, 3, [1]), d.axis()))
domain("unstack", lambda d: Call(d.ranked(), axis=d.axis()))
domain("flip", lambda d: Call(d.array(), d.axes()))
domain("rot90", lambda d: Call(d.ranked(2), d.int(-2, 5), d.order()[:2]))
domain("roll", lambda d: Call(d.ranked(), d.pick(1, 0, -4, (1, 2)), d.axis_or_none()))
domain("tile", lambda d: Call(d.array(), d.pick(2, 1, (2, 1), (1, 2, 1, 2), 0)))
domain("resize", lambda d: Call(d.array(), d.dims()))
domain(
    "repeat",
    lambda d: Call(d.ranked(), axis=(k := d.axis()), repeats=d.pick(2, 1, np.arange(d.shape[k]))),
)
domain("pad", padding)
domain(
    "meshgrid",
    lambda d: Call(
        *[d.vector() for _ in range(d.int(1, 3))], sparse=d.flag(), indexing=d.pick("xy", "ij")
    ),
)
domain("ix_", lambda d: Call(d.vector(), d.vector()))
domain(
    "lib.stride_tricks.sliding_window_view",
    lambda d: Call(d.ranked(2, side=2), (2, 1), (d.axis(), d.axis())),
)
both("diagonal trace", lambda d: Call(d.ranked(2, side=2), d.int(-2, 2), *d.order()[:2]))
domain("linalg.diagonal linalg.trace", lambda d: Call(d.ranked(2), offset=d.int(-1, 1)))
both("diag tril triu", lambda d: Call(d.ranked(1, 2, side=2), d.int(-2, 2)))

# Selection


def index(d):
    """Into an array of shape (3, 2, 3), and a shape of values that suits it."""
    return d.pick(
        ((slice(1, None), 0), (2, 3)),
        (np.array([2, 0, 2, -1]), (4, 2, 3)),
        ((..., None, slice(None, None, -2)), (2,)),
        ((d.integers([2], -3, 2), slice(None), d.integers([2], 0, 2)), (2, 2)),
        (np.array([True, False, True]), ()),
    )


def indexed_values(d):
    where, shape = index(d)
    return Call(d.array((3, 2, 3)), where, d.array(shape))


def along(d, writes=False):
    x, axis = d.ranked(), d.axis()
    shape = list(d.shape)
    length, shape[axis] = shape[axis], d.int(1, 3)
    return Call(x, d.integers(shape, 0, length - 1), *[d.like()] * writes, axis)


both("getitem", lambda d: Call(d.array((3, 2, 3)), index(d)[0]), function=lambda x, k: x[k])
both("setitem", indexed_values, function=lambda x, k, v: x.__setitem__(k, v), writes=True)
domain(
    "take",
    lambda d: Call(
        d.ranked(side=2),
        axis=d.axis_or_none(),
        indices=d.integers(None, -2, 1),
        mode=d.pick("raise", "wrap", "clip"),
    ),
)
domain("take_along_axis", along)
domain("put_along_axis", lambda d: along(d, True), writes=True)
domain("compress", lambda d: Call([False, True], d.ranked(side=2), d.axis_or_none()))
domain("extract", lambda d: Call(arr=d.array(), condition=d.mask()), dynamic=True)
domain(
    "delete", lambda d: Call(d.ranked(side=2), d.pick(0, [0, -1], slice(1, 2)), d.axis_or_none())
)
domain(
    "insert",
    lambda d: Call(
        d.array((2, 2)), d.pick(1, [0, 2]), axis=d.axis_or_none(), values=d.array(d.pick((), [2]))
    ),
)
domain("trim_zeros", lambda d: Call(d.vector(), d.pick("fb", "f", "b")), dynamic=True)
domain("choose", lambda d: Call(d.integers(None, 0, 1), [d.like(), d.array(())]))
domain(
    "select",
    lambda d: Call(
        choicelist=[d.array(), d.like()], condlist=[d.mask(), d.mask()], default=d.pick(0, d.like())
    ),
)
domain(
    "piecewise",
    lambda d: Call(d.ranked(), [d.mask(), d.mask()], [np.sin, 2.0, np.exp]),
    dynamic=True,
)
domain(
    "apply_along_axis",
    lambda d: Call(d.pick(np.prod, np.cumsum, np.diag), arr=d.ranked(), axis=d.axis()),
)
domain("apply_over_axes", lambda d: Call(np.sum, d.ranked(2), d.order()[:2]))
domain("copyto", lambda d: Call(d.ranked(), d.like(), where=d.pick(True, d.mask())), writes=True)
domain("put", lambda d: Call(d.ranked(side=2), d.integers([3], -2, 1), d.vector()), writes=True)
domain("putmask", lambda d: Call(d.ranked(), d.mask(), d.vector()), writes=True)
domain("place", lambda d: Call(d.ranked(), d.mask(), d.vector()), writes=True, dynamic=True)
domain("fill_diagonal", lambda d: Call(d.ranked(2, 2), d.vector(), d.flag()), writes=True)

# Sorting, sets and counting

both("sort", lambda d: Call(d.ranked(side=2), d.axis_or_none()))


def top_k(a, k, axis, mode):
    order = np.argsort(-a if mode == "largest" else a, axis).take(range(k), axis)
    return np.take_along_axis(a, order, axis), order


domain(
    "top_k",
    lambda d: Call(
        d.ranked(side=2), d.int(1, 2), axis=d.axis(), mode=d.pick("largest", "smallest")
    ),
    reference=getattr(np, "top_k", top_k),
)
both("sort_complex", lambda d: Call(d.ranked()))
domain("partition", lambda d: Call(d.ranked(side=2), d.int(-1, 1), d.axis_or_none()))
flat("argpartition", lambda d: Call(d.ranked(side=2), 1, d.axis()))
flat("argsort", lambda d: Call(d.ranked(), axis=d.axis_or_none()))
flat("lexsort", lambda d: Call((d.vector(), d.like())))
flat("searchsorted", lambda d: Call(d.rising(4), d.array(), side=d.pick("left", "right")))
flat("digitize", lambda d: Call(d.array(), d.rising(4)))
flat("isin in1d", lambda d: Call(d.integers(None, 0, 4), d.integers([3], 0, 4)))
flat("nonzero flatnonzero argwhere", lambda d: Call(d.integers(d.dims(1), 0, 1)), dynamic=True)
flat("unravel_index", lambda d: Call(d.integers(None, 0, 5), (2, 3)), dynamic=True)
flat("ravel_multi_index", lambda d: Call((d.integers([3], 0, 1), d.integers([3], 0, 2)), (2, 3)))
domain(
    "unique",
    lambda d: Call(d.ranked(), d.flag(), d.flag(), d.flag(), d.axis_or_none()),
    dynamic=True,
)
domain("unique_all unique_counts unique_inverse", lambda d: Call(d.ranked()), dynamic=True)
domain("unique_values", lambda d: Call(d.ranked()), dynamic=True, invariant=np.sort)
domain("union1d setxor1d setdiff1d", lambda d: Call(d.array(), d.array()), dynamic=True)
domain(
    "intersect1d",
    lambda d: Call(d.vector(3)),
    dynamic=True,
    function=lambda x: np.intersect1d(x[1:], x[:-1]),
)
domain("bincount", lambda d: Call(np.array([2, 0, 2]), d.array([3]), d.int(0, 5)))
domain("histogram_bin_edges", lambda d: Call(d.vector(2), d.int(1, 4)))
domain(
    "histogram",
    lambda d: Call(
        d.vector(5),
        weights=d.pick(d.like(POSITIVE), None),
        bins=d.pick(3, [-3, 0.1, 3]),
        density=d.flag(),
    ),
)
domain(
    "histogram2d",
    lambda d: Call(
        d.vector(4), d.like(), d.pick(2, (2, 3)), density=d.flag(), weights=d.like(POSITIVE)
    ),
)
domain("histogramdd", lambda d: Call(d.array((5, d.int(1, 3))), 2, density=d.flag()))
flat(
    "iscomplexobj isrealobj result_type common_type",
    lambda d: Call(d.array()),
    complex=True,
    dynamic=True,
)
flat("min_scalar_type", lambda d: Call(d.array()), dynamic=True)
flat("can_cast", lambda d: Call(d.array(), np.float32), dynamic=True)
flat("diag_indices_from tril_indices_from triu_indices_from", lambda d: Call(d.array((3, 3))))
flat("einsum_path", lambda d: Call("ij,jk", d.array((2, 2)), d.like()), dynamic=True)

# Calculus and polynomials


def spaced(d, interval):
    ends = d.broadcastable(interval, interval)
    return Call(*ends, d.pick(4, 1, 2, 0), d.flag(), axis=d.pick(0, -1))


def slopes(d):
    f, axis = d.ranked(1, 2, side=3), d.axis()
    coordinates, step = d.rising(d.shape[axis]), d.array((), POSITIVE)
    spacing, axis = d.pick(([coordinates], axis), ([step], None), ([], axis))
    return Call(f, *spacing, axis=axis, edge_order=d.pick(1, 2))


def area(d):
    y, axis = d.ranked(side=2), d.axis()
    x = d.pick(d.like(), d.rising(d.shape[axis]), None)
    return Call(y, x, d.array(()), axis)


def interpolation(d):
    n = d.pick(4, 2, 1)
    options = d.pick({}, {"left": d.array((), real=True), "right": 3.0}, {"period": 5.0})
    return Call(d.array(real=True), d.rising(n), d.array([n]), **options)


def fitting(d):
    x, y, w = d.rising(5), d.array(d.pick([5], (5, 2))), d.array([5], POSITIVE)
    options = d.pick({}, {"cov": True}, {"cov": "unscaled"})
    return Call(x, y, d.pick(2, 1, 0), w=d.pick(None, w), **options)


domain("linspace logspace", lambda d: spaced(d, REAL))
domain("geomspace", lambda d: spaced(d, d.pick(POSITIVE, (-3, -0.2))))
domain(
    "diff",
    lambda d: Call(
        d.ranked(side=2),
        d.pick(1, 2),
        d.axis(),
        **d.pick({}, {"prepend": d.like(), "append": d.array(())}),
    ),
)
domain("ediff1d", lambda d: Call(d.ranked(), d.pick(None, d.array()), d.pick(None, d.array())))
domain("gradient", slopes)
domain("trapezoid trapz", area)
domain("unwrap", lambda d: Call(d.ranked(side=2), axis=d.axis(), period=d.pick(1.0, 6.0)))
both("interp", interpolation)
both("convolve correlate", lambda d: Call(d.vector(), d.vector(), d.pick("same", "full", "valid")))
both("polyval", lambda d: Call(d.vector(), d.array()))
domain("polyadd polysub polymul", lambda d: Call(d.vector(), d.vector()))
domain(
    "polydiv",
    lambda d: Call(d.vector(2), d.array([d.int(1, 3)], (1, 2))),
    invariant=lambda q, r: [q, np.polyval(r, r.dtype.type(0.5))],
)
domain("polyder", lambda d: Call(d.vector(2), d.pick(1, 2, 0)))
domain("polyint", lambda d: Call(d.vector(), 2, d.pick(None, d.array([2]))))
domain("vander", lambda d: Call(d.vector(), d.pick(None, 3), d.flag()))
both("poly", lambda d: Call(d.pick(d.vector(), d.matrices(stack=False))))
domain("roots", lambda d: Call(d.array([d.int(3, 4)], (1, 1.5))))
domain("polyfit", fitting)
for name in ("polyval2d", "polygrid2d"):  # older releases of NumPy do not hand these over
    domain(
        path := f"polynomial.polynomial.{name}",
        lambda d: Call(d.ranked(0, 2), d.like(), d.ranked(2)),
        function=OPERATIONS[path],
        reference=getattr(np.polynomial.polynomial, name),
    )
domain(
    "polynomial.polynomial.polyvalnd",
    lambda d: Call([d.ranked(0, 1), d.like(), d.like()], d.ranked(3)),
    reference=lambda pts, c: np.polynomial.polynomial.polyval3d(*pts, c),
)

# Products

EINSUMS = """ij,jk->ik ij,kj ii->i ii ij->ji ij-> i,j->ji ...ij,...jk->...ik i...,i...->... i,i,i->
    ij,jk,kl->li iij,jb->bi ,ij->j aB,Bc,ca bi,ij,bj->b ij,ij->j"""


def einsum(d):
    subscripts = d.pick(*EINSUMS.split())
    length = {c: d.pick(2, 3) for c in sorted(set(subscripts))}

    def shape(term):
        return [
            d.pick(length[c], length[c], length[c] if "ii" in term else 1)
            for c in term.replace("...", ".")
        ]

    return Call(
        subscripts, *[d.array(shape(term)) for term in subscripts.split("->")[0].split(",")]
    )


def matmul(d):
    k = d.int(1, 3)
    return Call(
        d.array((*d.pick((2,), (), (1, 3), (2, 1)), k)), d.array(d.pick((k, 2), (k,), (2, k, 3)))
    )


def last_axes_alike(d):
    return Call(d.ranked(), d.array(d.shape[d.int(0, len(d.shape) - 1) :]))


both("matmul dot linalg.matmul", matmul)
both("einsum", einsum)
both("inner vecdot linalg.vecdot", last_axes_alike)
both("outer kron", lambda d: Call(d.ranked(0, 2), d.ranked(0, 2)))
both("linalg.outer", lambda d: Call(d.vector(), d.vector()))
both("vdot", lambda d: Call(d.array(), d.like()))
both("matvec", lambda d: Call(d.ranked(2), d.array(d.shape[-1:])))
both("vecmat", lambda d: Call(d.ranked(), d.array((d.shape[-1], 2))))
both(
    "tensordot linalg.tensordot",
    lambda d: Call(
        d.array((2, 3, 2)), d.array((2, 2, 3)), axes=d.pick(([1, 0], [-1, 0]), 1, 0, (0, 1))
    ),
)
both(
    "cross linalg.cross",
    lambda d: Call(d.array((3, 3)), d.array(d.pick((3, 3), (3,))), axis=d.pick(-1, 0)),
)

# Linear algebra


def norm(d):
    x = d.ranked(2)
    of_vectors = (d.pick(None, 1, 3, 0.5, 0, -2, np.inf, -np.inf), d.axis())
    of_matrices = (d.pick("fro", "nuc", 1, -1, 2, -2, np.inf), d.order()[:2])
    return Call(x, *d.pick(of_vectors, of_matrices, ()), keepdims=d.flag())


def system(d, **traits):
    a = d.matrices(**traits)
    m = d.shape[-2]
    return Call(a, d.array(d.pick((m, 2), (m,), (2, m, 1) if not traits else (m, 1))))


def separated(d):
    """With eigenvalues far apart; a real one has a complex pair."""
    turn = np.array([[3, 2, 0], [-2, 3, 0], [0, 0, -2]])
    return Call(d.array(d.pick((3, 3), (2, 3, 3)), (-0.5, 0.5)).then(lambda a: a + turn))


def svd_invariant(u, s=None, vh=None):
    return (
        u
        if s is None
        else [
            s,
            u[..., : s.shape[-1]] @ vh[..., : s.shape[-1], :],
            u @ u.mT.conj(),
            vh @ vh.mT.conj(),
        ]
    )


both("linalg.solve", system)
both("linalg.lstsq", lambda d: system(d, square=False, stack=False))
both("linalg.inv linalg.det linalg.slogdet", lambda d: Call(d.matrices()))
both("linalg.cholesky", lambda d: Call(d.matrices(definite=True), upper=d.flag()))
both("linalg.eigh linalg.eigvalsh", lambda d: Call(d.matrices(definite=True), d.pick("L", "U")))
both("linalg.eig linalg.eigvals", separated)
both("linalg.qr", lambda d: Call(d.matrices(square=False), d.pick("reduced", "complete", "r")))
both(
    "linalg.svd",
    lambda d: Call(d.matrices(square=False), d.flag(), d.pick(True, True, False)),
    invariant=svd_invariant,
)
both("linalg.svdvals", lambda d: Call(d.matrices(square=False)))
both("linalg.pinv", lambda d: Call(d.matrices(square=False), d.pick(None, None, 0.35)))
both("linalg.norm", norm)
both("linalg.vector_norm", lambda d: reduction(d, d.ranked(), ord=d.pick(2, 1, 3, np.inf)))
both(
    "linalg.matrix_norm",
    lambda d: Call(d.matrices(square=False), keepdims=d.flag(), ord=d.pick("fro", "nuc", 2, -1)),
)
both(
    "linalg.cond",
    lambda d: Call(d.matrices(), d.pick(None, -2, 1, "fro")),
    reference=lambda *args: np.linalg.cond(*args).real,
)
both("linalg.matrix_power", lambda d: Call(d.matrices(), d.pick(3, -2, 0, 1, 6)))
both(
    "linalg.multi_dot",
    lambda d: Call(
        [
            d.array(d.pick((2, 3), [3])),
            *[d.array((3, 3))] * d.int(0, 2),
            d.array(d.pick((3, 2), [3])),
        ]
    ),
)
flat("linalg.matrix_rank", lambda d: Call(d.matrices(square=False)))


def nearly_identity(d, shape):
    return d.array(shape, (-0.2, 0.2)).then(lambda a: a + np.eye(4).reshape(shape))


domain("linalg.tensorinv", lambda d: Call(nearly_identity(d, (2, 2, 4))))
domain(
    "linalg.tensorsolve",
    lambda d: Call(nearly_identity(d, (4, 2, 2)), d.array([4]), d.pick(None, (1,))),
)

# Fourier transforms


def fourier(d):
    return Call(d.ranked(side=2), d.pick(None, 2, 3, 6), d.axis(), d.pick(None, "ortho", "forward"))


def fourier_many(d):
    x, axes = d.ranked(2, side=2), d.order()[:2]
    return Call(x, **d.pick({}, {"axes": axes}, {"axes": axes, "s": (3, 4), "norm": "ortho"}))


both("fft.fft fft.ifft fft.irfft fft.hfft", fourier)
domain("fft.rfft fft.ihfft", fourier)
both("fft.fft2 fft.ifft2 fft.irfft2 fft.fftn fft.ifftn fft.irfftn", fourier_many)
domain("fft.rfft2 fft.rfftn", fourier_many)
both("fft.fftshift fft.ifftshift", lambda d: Call(d.ranked(), d.axis_or_none()))

# The methods of ufuncs

both(
    "add.reduce multiply.reduce",
    lambda d: reduction(d, d.ranked(), **d.pick({}, {"where": d.mask()})),
)
domain(
    "maximum.reduce fmin.reduce logaddexp.reduce subtract.reduce hypot.reduce",
    lambda d: Call(d.ranked(), d.axis(), keepdims=d.flag(), **d.pick({}, {"initial": 0.3})),
)
domain(
    "add.accumulate multiply.accumulate maximum.accumulate fmin.accumulate logaddexp.accumulate",
    lambda d: Call(d.ranked(side=3), d.axis()),
)
flat(
    "logical_or.reduce logical_xor.accumulate",
    lambda d: Call(d.integers(d.dims(1), 0, 1), d.axis()),
)
domain(
    "add.reduceat maximum.reduceat",
    lambda d: Call(d.ranked(side=3), d.pick([0, 2], [2, 0, 1]), d.axis()),
)
domain(
    "subtract.outer multiply.outer arctan2.outer", lambda d: Call(d.ranked(0, 2), d.ranked(0, 2))
)
both("add.at subtract.at", indexed_values, writes=True)
domain("multiply.at maximum.at", lambda d: Call(d.vector(3), [2, 0, 2], d.array([3])), writes=True)
domain("sin.at", lambda d: Call(d.vector(3), [2, 0, 2]), writes=True)

# SciPy


def scipy_elementwise(names, *intervals, **traits):
    elementwise(" ".join(f"special.{name}" for name in names.split()), *intervals, **traits)


scipy_elementwise(
    """gamma gammaln loggamma psi digamma entr exp1 expi log1p y0 y1 k0 k1 k0e k1e""", POSITIVE
)
scipy_elementwise("erf erfc erfi erfcx dawsn ndtr expm1", UNIT, complex=True)
scipy_elementwise("rgamma log_ndtr expit log_expit exprel j0 j1 i0 i1 i0e i1e wofz", (-3, 3))
scipy_elementwise("gammasgn", REAL, flat=True)
scipy_elementwise("erfinv erfcinv ndtri logit", PROBABILITY)
scipy_elementwise(
    "beta betaln poch rel_entr kl_div gammainc gammaincc chdtr chdtrc", POSITIVE, POSITIVE
)
scipy_elementwise("binom", (3, 6), POSITIVE)
scipy_elementwise("xlogy xlog1py", REAL, POSITIVE)
scipy_elementwise("boxcox boxcox1p", POSITIVE, REAL)
scipy_elementwise("huber stdtr", POSITIVE, REAL)
scipy_elementwise("gammaincinv gammainccinv", (0.7, 3), PROBABILITY)
scipy_elementwise("betainc betaincc betaincinv betainccinv", (0.7, 3), (0.7, 3), PROBABILITY)
domain(
    "special.jv special.yv special.iv special.kv special.ive special.kve",
    lambda d: Call(d.pick(0, 2, 1.5), d.array(domain=(0.5, 3))),
)
domain(
    "special.jn special.yn special.kn special.polygamma",
    lambda d: Call(d.int(0, 3), d.array(domain=(0.5, 3))),
)
domain(
    "special.multigammaln",
    lambda d: Call(d.array(domain=(1.2, 4)), d.int(1, 3)),
    reference=lambda a, d: special.multigammaln(a, d).astype(a.dtype),
)
domain("special.softmax special.log_softmax", lambda d: Call(d.ranked(side=2), d.axis_or_none()))
domain(
    "special.logsumexp",
    lambda d: Call(
        d.ranked(),
        d.axis_or_none(),
        keepdims=d.flag(),
        **d.pick({}, {"b": d.like(POSITIVE)}, {"b": d.like(), "return_sign": True}),
    ),
)

BAND = np.array([[4, 1, 0], [0, 5, -2], [1, 0, 3]], np.float32)
PLACES = BAND.nonzero()
SPARSE = (
    scipy.sparse.csr_array,
    scipy.sparse.csc_matrix,
    scipy.sparse.coo_array,
    scipy.sparse.dia_array,
)
both(
    "sparse.matmul",
    lambda d: d.pick(
        Call(a := d.pick(*SPARSE)(BAND[:2]), d.array(d.pick([3], (3, 2)))),
        Call(d.array(d.pick([2], (3, 2))), a),
    ),
    function=lambda a, b: a @ b,
)
both(
    "sparse.spsolve",
    lambda d: Call(
        d.array([6], (-0.3, 0.3)).then(lambda x: x + BAND[PLACES]), d.array(d.pick([3], (3, 2)))
    ),
    function=lambda entries, b: mg.ops.sparse.spsolve((entries, PLACES), b),
    reference=lambda entries, b: scipy.sparse.linalg.spsolve(
        scipy.sparse.csc_array((entries, PLACES)), b
    ),
)

# Primitives that belong to layers, and the short cuts for arrays that are being filled in


def layer(name, arguments, reference):
    domain(f"nn.{name}", arguments, function=getattr(nn, name), reference=reference)


def binary_entropy(z, y):
    return -np.mean(y * special.log_expit(z) + (1 - y) * special.log_expit(-z))


def correlated(x, w):
    return np.einsum("ncijkl,ockl->noij", sliding_window_view(x, w.shape[2:], (2, 3)), w)


def pair(d, interval=REAL):
    return Call(d.ranked(2, 2, side=2), d.like(interval))


layer("gelu", lambda d: Call(d.array()), lambda x: x * special.ndtr(x))
layer("leaky_relu", lambda d: Call(d.array()), lambda x: np.maximum(x, x / 100))
layer(
    "linear",
    lambda d: Call(d.ranked(), d.array((2, d.shape[-1])), d.array([2])),
    lambda x, w, b: x @ w.T + b,
)
layer("conv2d", lambda d: Call(d.array((2, 2, 3, 4)), d.array((d.int(1, 3), 2, 2, 2))), correlated)
layer(
    "layer_norm",
    lambda d: Call(d.ranked(side=3)),
    lambda x: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5),
)
layer("quadratic_cost", pair, lambda a, y: np.sum((a - y) ** 2) / (2 * len(a)))
layer("mse_loss", pair, lambda a, y: np.mean((a - y) ** 2))
layer("huber_loss", pair, lambda a, y: np.mean(special.huber(1.0, a - y), dtype=a.dtype))
layer("binary_cross_entropy_with_logits", lambda d: pair(d, PROBABILITY), binary_entropy)
layer(
    "cross_entropy",
    lambda d: pair(d, PROBABILITY),
    lambda z, p: -np.mean(np.sum(p * special.log_softmax(z, 1), 1)),
)
domain(
    "nn.cross_entropy_of_labels",
    lambda d: Call(d.ranked(2, 2, side=2), d.integers(d.shape[:1], 0, 1)),
    function=nn.cross_entropy,
    reference=lambda z, k: -np.mean(special.log_softmax(z, 1)[np.arange(len(k)), k]),
)
domain(
    "nn.conv2d_depthwise",
    lambda d: Call(d.array((2, 3, 3, 4)), d.array((3, 1, 2, 2))),
    function=functools.partial(nn.conv2d, groups=3),
    reference=lambda x, w: correlated(x, w * np.eye(3, dtype=w.dtype)[..., None, None]),
)


def filled_in(x):
    y = np.tile(x, 70)
    for i in (1, 2, 1):
        y[i] = y[i - 1] * y[i + 1]
    return y[:5]


domain("filling", lambda d: Call(d.vector()), function=filled_in)
