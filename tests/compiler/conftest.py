import pytest

from minigrad.compiler import steps


@pytest.fixture(params=["native", "numpy"])
def back_end(request, monkeypatch):
    monkeypatch.setattr(steps, "NATIVE", request.param == "native")
