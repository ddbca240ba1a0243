"""What of NumPy's overridable API is left out, and why. Writes docs/coverage.md:

python -m tests.ops.coverage
"""

import textwrap
from importlib import import_module
from pathlib import Path

import numpy as np
from numpy.testing import overrides

from minigrad.core import OVERRIDES
from tests.ops.domains import DOMAINS

PAGE = Path(__file__).parents[2] / "docs" / "coverage.md"

# A name that ends in a dot stands for a whole module.
LEFT_OUT = {
    "NumPy hands these over only for `like=`, never for a tensor among the arguments; use "
    "`mg.array`, `mg.zeros`, `mg.full` and so on": """arange array asanyarray asarray
        ascontiguousarray asfortranarray empty eye frombuffer fromfile fromfunction fromiter
        fromstring full genfromtxt identity loadtxt ones require tri zeros""",
    "They write files or text, which hold no gradient; give them `t.data`": """array2string
        array_repr array_str save savetxt savez savez_compressed""",
    "They ask about memory, which says nothing of a tensor": "may_share_memory shares_memory",
    "They are for dates, strings or records, and a tensor holds numbers": """busday_count
        busday_offset datetime_as_string is_busday isnat char. strings. lib.recfunctions.""",
}


def overridable():
    """Each function that NumPy lets an array type take over, with its name."""
    for module in ("char", "fft", "lib.recfunctions", "lib.scimath", "polynomial", "strings"):
        import_module(f"numpy.{module}")
    for f in overrides.get_overridable_numpy_array_functions():
        module = f.__module__.replace("_core.defchararray", "char").replace("_core.", "")
        yield f"{module}.{f.__name__}".removeprefix("numpy."), f
    for f in overrides.get_overridable_numpy_ufuncs():
        # The others are the private kernels of np.strings, np.clip and np.ones_like.
        if vars(np).get(f.__name__) is f:
            yield f.__name__, f


def is_excused(name):
    listed = " ".join(LEFT_OUT.values()).split()
    return any(name == item or (item[-1] == "." and name.startswith(item)) for item in listed)


def unaccounted():
    return sorted(name for name, f in overridable() if f not in OVERRIDES and not is_excused(name))


def is_method(name):
    return name.rpartition(".")[2] in ("reduce", "accumulate", "reduceat", "outer", "at") and (
        isinstance(vars(np).get(name.partition(".")[0]), np.ufunc)
    )


def supported(flat):
    """The names in NumPy and SciPy that the suite checks, by module."""
    ours = ("sigmoid", "softplus", "relu", "erf", "softmax", "log_softmax", "logsumexp")
    modules = {}
    for name, domain in sorted(DOMAINS.items()):
        module, _, last = name.rpartition(".")
        is_theirs = name not in (*ours, "getitem", "setitem", "filling") and module not in (
            "nn",
            "sparse",
        )
        if domain.flat == flat and is_theirs and not is_method(name):
            path = "scipy.special" if module == "special" else f"numpy.{module}".rstrip(".")
            modules.setdefault(path, []).append(last)
    return dict(sorted(modules.items()))


def listing(names):
    return textwrap.fill(", ".join(f"`{name.rstrip('.')}`" for name in names), 100)


def section(title, modules):
    total = sum(map(len, modules.values()))
    parts = [f"**{module}** ({len(names)}):\n{listing(names)}" for module, names in modules.items()]
    return "\n\n".join([f"## {title}: {total}", *parts])


def page():
    """The text that is written by hand, followed by the lists."""
    introduction = PAGE.read_text(encoding="utf-8").partition("\n\n## Differentiable")[0].rstrip()
    reasons = [f"{textwrap.fill(why, 100)}:\n{listing(x.split())}" for why, x in LEFT_OUT.items()]
    parts = [
        introduction,
        section("Differentiable", supported(flat=False)),
        section("Piecewise constant, or of shapes and dtypes alone", supported(flat=True)),
        "## Left out",
        *reasons,
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
