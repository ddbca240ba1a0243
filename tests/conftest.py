"""Settings for the whole suite: every run tries the same examples, and no window opens."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "Agg"  # through the environment, so that child processes have it too

# No deadlines: a first call may compile, and a busy machine is no fault of the code.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
# `pytest --hypothesis-profile explore` tries new examples each time.
settings.register_profile("explore", settings.get_profile("seeded"), derandomize=False)
settings.load_profile("seeded")


@pytest.fixture(scope="module")
def mnist_folder():
    """The folder of MNIST's four files, for the tests that need the real thing."""
    if "MINIGRAD_DATA" not in os.environ:
        pytest.skip("set MINIGRAD_DATA to the folder that holds mnist/")
    return Path(os.environ["MINIGRAD_DATA"], "mnist").resolve()
