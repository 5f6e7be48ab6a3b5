"""Models in other tools' habits load, or are refused at the marked line with the remedy."""

from pathlib import Path

import pytest

from vglgen import InputError
from vglgen.model.loading import load_problem

MODELS = sorted((Path(__file__).parents[2] / "benchmarks" / "newcomers").glob("*.py"))


@pytest.mark.filterwarnings("error", "ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_model_loads_or_is_refused_at_its_mistake(path, caplog):
    lines = enumerate(path.read_text().splitlines(), 1)
    mistakes = [(n, line.split("# refused: ")[1]) for n, line in lines if "# refused: " in line]
    if not mistakes:
        assert load_problem(path).states and not caplog.text
    for number, remedy in mistakes:
        with pytest.raises(InputError) as refusal:
            load_problem(path)
        place, _, message = str(refusal.value).split("\n", 2)
        assert place == f"{path}, line {number}:" and remedy in message
