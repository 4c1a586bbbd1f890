from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's data, which lies beside the checkout or is absent."""
    if not SHARED.is_dir():
        pytest.skip("../shared is absent")
    return SHARED
