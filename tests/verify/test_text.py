import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import edgeinfer as ei
from edgeinfer.verify import text
from edgeinfer.verify.text import Field, parse_line

FIELDS = [Field("ids", np.dtype("i8"), ()), Field("pairs", np.dtype("f"), (2,))]
WORDS = [
    "1",
    "-2",
    "0.5",
    "1e400",
    "1e39",
    "9" * 30,
    "nan",
    "1e-999999999",
    "0e999999999",
    ",",
    "x",
]
FIELD = st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=4).map(" ".join)


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1))
def test_ids_are_exact_and_an_empty_field_is_minus_one(ids):
    group, (got, pairs) = parse_line(f"q ; {' '.join(map(str, ids))};", FIELDS)
    assert (group, got.tolist(), pairs.tolist()) == ("q", ids, [[-1, -1]])


def test_a_line_may_end_with_a_separator():
    assert parse_line("g;1;2 3;", FIELDS)[1][1].tolist() == [[2, 3]]


@settings(max_examples=400)
@given(FIELD, st.sampled_from(["i8", "u1", "?", "f2", "f4"]), st.sampled_from([(), (2,), (-1, 1)]))
def test_any_field_is_read_whole_or_refused_by_name(field, dtype, row):
    try:
        _, [rows] = parse_line(f"g;{field}", [Field("name", np.dtype(dtype), row)])
    except ValueError as error:
        message = str(error)
    else:
        assert rows.dtype == dtype
        assert rows.size == len(field.split()) or (rows == -1).all()
        return
    assert "name" in message
    assert "\n" not in message


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("g;1", "expected group;ids;pairs"),
        ("g;1.5;", "ids: '1.5' is not a whole"),
        ("g;1;1,5 2", "with a point"),
        ("g;1;1 2 3", "rows of 2"),
        ("g;1;1e39 1", "does not fit float32"),
        ("g;" + "1 " * 60 + ";", "over 100 characters"),
    ],
)
def test_errors_name_the_line(tmp_path, monkeypatch, line, message):
    monkeypatch.setattr(text, "MAX_LINE", 100)
    (path := tmp_path / "data").write_text(f"g;1;\n{line}\n")
    with pytest.raises(ei.InputError, match=f"line 2: .*{message}"):
        list(text.read_data(path, FIELDS))
