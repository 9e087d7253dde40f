import pytest


@pytest.fixture
def trust():
    """These fetch packages, so they keep the machine's certificate authorities."""
