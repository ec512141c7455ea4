import pytest

from fleet.report.blocks import Grid
from fleet.report.text.terminal import as_text


@pytest.mark.parametrize("terminal", [{}, {"COLUMNS": "20"}, {"TERM": "dumb", "FORCE_COLOR": "1"}])
def test_a_grid_is_split_at_80_columns_and_holds_no_markup_on_any_terminal(monkeypatch, terminal):
    for name, value in terminal.items():
        monkeypatch.setenv(name, value)
    grid = Grid(["cell", "n", "said"], [["[bold]", "7", "x" * 73], ["漢 :ok:", "1,200", ""]])

    assert as_text(grid).splitlines() == [
        "cell         n",
        "-------  -----",
        "[bold]       7",
        "漢 :ok:  1,200",
        "",
        "cell     said",
        "-------  " + "-" * 71,
        "[bold]   " + "x" * 71,
        "         xx",
        "漢 :ok:",
    ]
