import csv
import json

import numpy as np
import pytest

import edgeinfer as ei
from edgeinfer.vision import top_k


def prediction(source="a.jpg", labels=("x", "y"), **origin):
    return top_k(np.array([0.25, 0.75]), labels, ei.Origin(source, **origin))


def test_jsonl_holds_what_applies_to_each_result(tmp_path):
    results = [prediction(number=0, captured_at=1.5, region="r"), ei.InputError("b", "is empty")]
    ei.Stream(results).tap(ei.jsonl(tmp_path / "out")).run()
    assert [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()] == [
        {
            "source": "a.jpg",
            "region": "r",
            "frame": 0,
            "time": "1970-01-01T00:00:01.500+00:00",
            "top": [
                {"index": 1, "label": "y", "score": 0.75},
                {"index": 0, "label": "x", "score": 0.25},
            ],
        },
        {"source": "b", "error": "is empty"},
    ]


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_second_run_adds_rows_under_the_one_header(tmp_path):
    stream = ei.Stream([prediction(labels=("x", 'a, "b"\nc'))]).tap(ei.csv(tmp_path / "out"))
    stream.run()
    stream.run()
    rows = [(r["label"], r["score_2"], r["label_3"]) for r in read_csv(tmp_path / "out")]
    assert rows == [('a, "b"\nc', "0.25", "")] * 2


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1"])
def test_text_stays_text_in_a_spreadsheet(tmp_path, text):
    ei.Stream([prediction(text, ("x", text))]).tap(ei.csv(tmp_path / "out")).run()
    [row] = read_csv(tmp_path / "out")
    assert row["source"] == row["label"] == f"'{text}"


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("text", ["a;=1", "a\t=1", "a\r=1", "a\n=1", 'a;"=1', ";=1", "\t=1"])
def test_no_separator_frees_a_formula(tmp_path, text, separator):
    ei.Stream([prediction(text, ("x", text))]).tap(ei.csv(tmp_path / "out")).run()
    with (tmp_path / "out").open(newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
    assert not any(cell.startswith("=") for cell in cells)
