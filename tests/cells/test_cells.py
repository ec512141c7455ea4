import pytest

from fleet.config.cell import load_cell
from tests.support.lab import PROJECT
from workers.benches.clinic import Clinic

CELLS = PROJECT / "cells"
DIMENSIONS = ("payment", "schedule", "doctor")
FILES = sorted(path for dimension in DIMENSIONS for path in CELLS.glob(f"{dimension}-*.toml"))
MODELS = {"gemma": "gemma-4-26b-a4b", "haiku": "claude-haiku-5-5", "local": "local"}


def test_every_row_of_the_labs_table_has_a_cell():
    readers = dict.fromkeys(DIMENSIONS, ("gemma", "haiku", "haiku-think"))
    readers["payment"] += ("gemma-fewshot", "haiku-fewshot")
    rows = {f"{d}-{arm}-{reader}" for d in DIMENSIONS for arm in "FE" for reader in readers[d]}
    assert len(rows) == 22
    assert rows <= {path.stem for path in FILES}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_cell_is_what_its_name_says(path):
    dimension, arm, model, *variant = path.stem.split("-")
    cell = load_cell(path).settings
    params = Clinic(cell.params).params
    assert (params.dimension, params.arm, cell.model.name) == (dimension, arm, MODELS[model])
    assert params.prompt == ("fewshot" if "fewshot" in variant else "zero")
    assert cell.model.thinking == ("medium" if "think" in variant else "off")
    assert (cell.model.seed, cell.run.budget_usd) == ((None, 10) if model == "haiku" else (1, None))
