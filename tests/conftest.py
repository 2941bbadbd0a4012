import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import hawkeskit as hk

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("HAWKESKIT_DATA", ROOT.parent / "shared" / "data"))


def skip_unless_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data():
    """The folder of other people's event files, which the project does not hold."""
    if not DATA.is_dir():
        skip_unless_ci(f"the real data is not in {DATA}; set HAWKESKIT_DATA")
    return DATA


@pytest.fixture(scope="session")
def inputs(data):
    """Small files in the forms of public ones, beside the real data."""
    return data.parent / "inputs"


@pytest.fixture
def model_b():
    return hk.Hawkes([0.5], [[0.5]], hk.Exponential(2.0))


@pytest.fixture
def events_b():
    return hk.Events([1, 2, 4], start=0, end=5)
