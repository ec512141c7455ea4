import csv
import io
import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from fleet.report.blocks import Grid, Labelled, Notes, SideBySide
from fleet.report.text.formats import as_csv, as_json, document

TEXT = st.text("ab 1\n\t\x1b漢é|", max_size=120)


@settings(max_examples=60)
@given(st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=12), st.integers(0, 12))
def test_any_text_fits_80_columns_and_loses_nothing(columns, keys):
    header, row = zip(*columns, strict=True)
    letters = sum(text.count("漢") for text in (*header, *row))
    for block in (
        Grid(header, [row], keys),
        Notes([*header, *row]),
        Labelled(columns),
        SideBySide(columns),
    ):
        text = document([block], "text")
        assert max(map(cell_len, text.split("\n"))) <= 80
        assert "\x1b" not in text
        assert text.count("漢") >= letters


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1+1", "@A1", "\t=1", " =1"])
def test_a_spreadsheet_gets_formulas_as_text_and_numbers_as_numbers(formula):
    rows = list(csv.reader(io.StringIO(as_csv([{formula: formula, "n": -1.5, "none": None}]))))
    assert rows == [[f"'{formula}", "n", "none"], [f"'{formula}", "-1.5", ""]]


def test_markdown_keeps_markup_as_text():
    grid = Grid(["booked_right"], [["<b>a|b</b>\n_x_ ![i](u) \\|"]])
    assert document([grid], "markdown").splitlines() == [
        "| booked_right |",
        "| --- |",
        r"| \<b\>a\|b\</b\><br>\_x\_ !\[i\](u) \\\| |",
    ]


def test_json_is_always_valid():
    assert json.loads(as_json([float("nan"), Decimal("1.5"), b"a"])) == [None, 1.5, "b'a'"]
