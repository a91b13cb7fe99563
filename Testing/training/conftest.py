import pytest

from CovidScreenLib.training.engine import loop
from CovidScreenLib.training.evaluation import scorecard


@pytest.fixture(scope="module")
def no_plots():
    """Drawing them takes longer than these tests' trainings."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "draw_curves", lambda *_: None)
        patch.setattr(scorecard, "_plot", lambda *_: None)
        yield
