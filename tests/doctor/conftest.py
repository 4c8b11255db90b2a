import pytest
from doctor.logs import DIALECTS, metered


@pytest.fixture(params=DIALECTS)
def spoken(request):
    return request.param


@pytest.fixture(params=["metered", "bare"])
def log(request, spoken):
    """Makes a log of some bodies: once with times and counts, once with neither."""
    return (lambda bodies: metered(spoken, bodies)) if request.param == "metered" else list


@pytest.fixture(autouse=True)
def no_settings_of_the_developer(tmp_path, monkeypatch):
    monkeypatch.setenv("KEEPWARM_HOME", str(tmp_path / "keepwarm"))
