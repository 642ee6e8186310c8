import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeinfer.errors import ModelError
from edgeinfer.vision import labels, labels_from, read_labels


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, classes=None):
        path = tmp_path / "labels.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_labels(path, classes)

    return write_and_read


@pytest.mark.parametrize(
    "content",
    [
        "tench, Tinca tinca\ncafé au lait",
        "\ufefftench, Tinca tinca \r\ncafé au lait\r\n\r\n \r\n",
        "tench, Tinca tinca\rcafé au lait\r",
        '"tench, Tinca tinca",,\r\ncafé au lait,,\r\n,,\r\n',
        "n01440764 tench, Tinca tinca\nn07920052\tcafé au lait\n",
        '\ufeff[\n "tench, Tinca tinca", "café au lait"]',
        '{"1": "café au lait", "0": "tench, Tinca tinca"}',
        '{"size": 3, "id2label": {"0": "tench, Tinca tinca", "1": "café au lait"}}',
    ],
)
def test_every_form_gives_the_same_labels(read, content):
    assert read(content) == ("tench, Tinca tinca", "café au lait")


TOOLS = {
    "Teachable Machine": "0 red\n1 green\n2 blue\n",
    "Teachable Machine's metadata": '{"imageSize": 224, "labels": ["red", "green", "blue"]}',
    "Coral": "   2  blue\n   0  red\n   1  green\n",
    "TF-Slim": "2:blue\n0:red\n1:green\n",
    "TF Hub": "id,name\n2,blue\n0,red\n1,green\n",
    "Keras": '{"2": ["n03", "blue"], "0": ["n01", "red"], "1": ["n02", "green"]}',
    "Keras' class_indices": "{'blue': 2, 'green': 1, 'red': 0}",
    "Ultralytics": "path: ../data  # root\nnames:\n  2: blue\n  0: red\n  1: green\n",
    "YOLOv5": "nc: 3\nnames: ['red', 'green', 'blue']\n",
    "ONNX metadata": """{"stride": "1", "names": "{0: 'red', 2: 'blue', 1: 'green'}"}""",
    "Python": "CLASSES = ['red', 'green', 'blue']",
    "Python pairs": "[(2, 'blue'), (0, 'red'), (1, 'green')]",
    "a dict without braces": "2: 'blue',\n0: 'red',\n1: 'green'",
    "COCO": json.dumps(
        {"categories": [{"id": n, "name": x} for n, x in [(3, "blue"), (1, "red"), (2, "green")]]}
    ),
    "TensorFlow's label map": """# colours
        item { name: "/m/03" id: 3 display_name: "blue" keypoints { id: 0 label: "eye" } }
        item { name: "/m/01" id: 1 display_name: 'red' }
        item { name: "/m/02" id: 2 display_name: "green" }""",
    "Caffe's label map": "".join(
        f"item {{\n name: '{x}'\n label: {n}\n}}\n"
        for n, x in [(1, "green"), (0, "red"), (2, "blue")]
    ),
    "AudioSet": 'index,mid,display_name\n2,/m/0c,"blue"\n0,/m/0a,"red"\n1,/m/0b,"green"',
    "ImageNet's devkit": "n00000003 1 red\nn00000002 2 green\nn00000001 3 blue",
    "numbered synsets": "2,n00000003,blue\n0,n00000001,red\n1,n00000002,green",
    "pandas": ",label,class_id\n0,blue,2\n1,red,0\n2,green,1",
    "pandas' floats": "id,name\n2.0,blue\n0.0,red\n1.0,green",
    "a German Excel": "sep=;\nFarben;;\nNr.;Farbe;\n3;blue;\n1;red;\n2;green;\n;;",
    "numbers last": "blue 2\nred 0\ngreen 1",
    "a numbered list": "1. red\n2. green\n\n3. blue",
    "a comment": "# my classes\n2 blue\n0 red\n1 green",
    "no numbers": "Name,Notes\nred,warm\ngreen,\nblue,cold",
    "a header": "class_name\nred\ngreen\nblue",
    "quotes": '"red"\n"green"\n"blue"',
}


@pytest.mark.parametrize("tool", TOOLS)
def test_what_other_tools_write(read, tool):
    assert read(TOOLS[tool]) == read(TOOLS[tool], classes=3) == ("red", "green", "blue")


@pytest.mark.parametrize("last", ["goldfish, Carassius auratus", "kite"])
@pytest.mark.parametrize("header", ["", "id,name\n"])
def test_windows_ml_leaves_commas_unquoted(read, header, last):
    assert read(f"{header}1,{last}\n0,tench, Tinca tinca") == ("tench, Tinca tinca", last)


def test_yaml_names_stay_text(read):
    assert read("names:\n- no\n- on\n- 007") == ("no", "on", "007")


@pytest.mark.parametrize(
    "names",
    [
        ["1 euro", "2 euro", "10 cent"],
        ["2 euro", "1 euro"],
        ["1 cent", "2 cent", "5 cent", "1 euro", "2 euro"],
        ["0 stars", "1 star", "2 stars"],
        ["7 up", "5 alive", "3 musketeers"],
        ["1 euro", "2 pounds", "5 cent"],
        ["Class 2", "Class 1", "Class 0"],
        ["gate: 1", "gate: 2"],
        ["Paris, 1900", "London, 1850"],
        ["1,5 l", "2,0 l"],
        ["1:1", "3:2", "2:3"],
        ["0 - 4 years", "5 - 9 years"],
        ["other", "1 euro", "2 cent"],
        ["label", "no label"],
        list("0123456789"),
        ["1", "0"],
    ],
)
def test_labels_that_hold_numbers_stay_whole(read, names):
    assert read("\n".join(names), classes=len(names)) == tuple(names)
    for form in ("{} {}", "{}\t{}", "{}: {}"):
        numbered = [form.format(*pair) for pair in enumerate(names)]
        assert read("\n".join(reversed(numbered))) == tuple(names)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("2,dog\n1,cat", "cat|dog"),
        ("2,dog\n1,cat", "0|cat|dog"),
        ("0 cat\n1 dog\n3 fox", "cat|dog|2|fox"),
        ("1,cat\n2,dog\n4,fox", "0|cat|dog|3|fox"),
        ("1,cat\n2,dog\n4,fox", "cat|dog|3|fox"),
        ("1,cat\n2,dog\n4,fox", "cat|dog|fox"),
        ("id,name\n2,background\n0,cat\n1,dog", "cat|dog|background"),
        ('{"1": 0, "10": 1, "2": 2}', "1|10|2"),
        ("label,id\n7,1\n3,0", "3|7"),
        ("cat, dog, fox", "cat|dog|fox"),
    ],
)
def test_the_number_of_classes_settles_what_a_file_leaves_open(read, content, expected):
    assert "|".join(read(content, classes=expected.count("|") + 1)) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1,cat\n2,dog\n3,fox\n4,owl", "numbered from 1 to 4"),
        ("4,fox\n0,cat\n1,dog", "not listed in that order"),
        ("0,cat\n1,dog", "2 labels for 3 classes"),
    ],
)
def test_labels_that_do_not_fit_the_classes(read, content, cause):
    with pytest.raises(ModelError, match=rf"labels\.txt: .*{cause}"):
        read(content, classes=3)


NAMES = ["tench, Tinca", "café", "no", "jack-o'-lantern", "7 up", "猫", "a;b", "Class 1", "N/A"]


@st.composite
def label_files(draw):
    """Some labels, and their file in any form, order, encoding and line ends."""
    names = ["cat", *draw(st.lists(st.sampled_from(NAMES), min_size=2, unique=True))]
    pairs = draw(st.permutations(list(enumerate(names, draw(st.sampled_from([0, 1]))))))
    form = draw(st.sampled_from(["list", "table", "lines", "json", "python", "yaml", "pbtxt"]))
    header = draw(st.booleans())
    if form == "list":
        text = "\n".join(["label"] * header + names)
    elif form == "table":
        rows = [("Class ID", "Class Name")] * header + pairs
        step = draw(st.sampled_from([1, -1]))
        extra = draw(st.sampled_from([(), ("",), ("note",)]))
        table = io.StringIO()
        writer = csv.writer(table, delimiter=draw(st.sampled_from(",;\t|")), lineterminator="\n")
        writer.writerows((*row[::step], *extra) for row in rows)
        text = table.getvalue()
    elif form == "lines":
        separator = draw(st.sampled_from([" ", "  ", ":", ": ", " = ", ",", "\t"]))
        rows = [("id", "name")] * header + pairs
        text = "\n".join(f"{number}{separator}{name}" for number, name in rows)
    elif form == "json":
        text = json.dumps(dict(pairs), indent=1, ensure_ascii=False)
    elif form == "python":
        text = "{" + ",\n".join(f"{name!r}: {number}" for number, name in pairs) + "}"
    elif form == "yaml":
        text = "names:\n" + "\n".join(f"  {number}: {name}" for number, name in pairs)
    else:
        text = "\n".join(f'item {{\n  id: {n}\n  name: "{name}"\n}}' for n, name in pairs)
    text += draw(st.sampled_from(["", "\n", "\n\n \n"]))
    text = text.replace("\n", draw(st.sampled_from(["\n", "\r\n", "\r"])))
    encoding = draw(st.sampled_from(["utf-8", "utf-16-le", "utf-16-be"]))
    mark = "\ufeff" if encoding != "utf-8" or draw(st.booleans()) else ""
    return tuple(names), (mark + text).encode(encoding)


@settings(max_examples=400, derandomize=True)
@given(label_files())
def test_however_a_file_is_saved_it_gives_the_same_labels(tmp_path_factory, file):
    names, content = file
    (path := tmp_path_factory.getbasetemp() / "saved.txt").write_bytes(content)
    assert read_labels(path) == read_labels(path, len(names)) == names


def test_a_column_saved_from_a_spreadsheet(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(
        b'"tench, Tinca"\r\n"12"" disc"\r\n"a", "b"\r\n"c"\r\n'
    )
    assert read_labels(path) == ("tench, Tinca", '12" disc', '"a", "b"', '"c"')


def test_odd_labels_stay_whole(read):
    odd = ("[other]", "n01440764", "7 up", "# of cats", "a\u2028b", "crane", "crane")
    assert read("\n".join(odd)) == odd


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no labels"),
        ("[]", "no labels"),
        ("cat\n\ndog", "line 2 is blank"),
        ("\ncat\ndog", "line 1 is blank"),
        ('["cat", "", "dog"]', "class 1"),
        ('["cat", null]', "class 1"),
        ('["cat", "two\\nlines"]', "class 1"),
        ('["cat",\n"dog"', "not valid JSON"),
        ("{0: 'cat',\n 1: dog()}", "not valid JSON or Python"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
        ("0 cat\n1 dog\n1 fox", "class 1 has two labels"),
        ("0,cat\n1,dog\n1,fox", "class 1 has two labels"),
        ("{0: 'cat', 0: 'dog'}", "class 0 has two labels"),
        ("names:\n  0: cat\n  0: dog", "class 0 has two labels"),
        ('{"cat": 0, "dog": 0}', "class 0 has two labels"),
        ("names: [cat, dog", "not valid YAML"),
        ("item { id: 1 name: 'cat'", "not a valid label map"),
        ("id,name\n0,cat\n1,", "class 1 is not one line"),
        ("id,name\n1,cat\nO,dog", "'O' in the column 'id' is no class number"),
        ("id,name\n0,cat,dog\n1,fox", "more cells than the header"),
        ("id,index,name\n0,1,cat\n1,0,dog", "'id' and 'index' could each be"),
        ("0,1,cat\n1,0,dog", "two columns could be"),
        ("name,legs\nsnake,0\nhen,2\nflamingo,1", "'legs' has numbers in another order"),
        ("2,blue\n0,red\ngreen", "line 3 has no class number"),
        ("id,name\n1E+00,cat\n0E+00,dog", "is no class number"),
        ("2 euro\n1 cent", "classes or a part of the labels"),
        ('{"0": "cat", "999999999999": "dog", "5": "fox"}', "too large"),
        ('{"0": "cat", "0": "dog"}', "class 0 has two labels"),
        ('{"id2label": null}', "must be a list"),
        ("café\nthé".encode("cp1252"), "not UTF-8"),
    ],
)
def test_bad_file(read, content, cause):
    with pytest.raises(ModelError, match=rf"labels\.txt: .*{cause}"):
        read(content)


def test_missing_and_oversized_files(read, tmp_path, monkeypatch):
    with pytest.raises(ModelError, match=r"gone\.txt: "):
        read_labels(tmp_path / "gone.txt")
    monkeypatch.setattr(labels, "MAX_LABEL_BYTES", 4)
    with pytest.raises(ModelError, match="too large"):
        read("cat\ndog")


def test_classes_are_ordered_by_number():
    names = tuple("abcdefghijkl")
    assert labels_from(dict(reversed(list(enumerate(names))))) == names
    assert labels_from(dict(sorted((str(i), name) for i, name in enumerate(names)))) == names


PIECES = [
    *'[]{}",;: \t\r\n\ufeff\x00\x85\u2028é²01',
    "id2label",
    '"0"',
    '"a"',
    "\\ud800",
    "n01440764",
]
PIECES += ["names:", "item {", "id", "name", "- ", "\n0", "\n1"]


@given(st.binary() | st.lists(st.sampled_from(PIECES)).map(lambda parts: "".join(parts).encode()))
def test_any_file_gives_labels_or_one_line(tmp_path_factory, content):
    (path := tmp_path_factory.getbasetemp() / "any.txt").write_bytes(content)
    try:
        lines = read_labels(path)
    except ModelError as error:
        lines = [str(error)]
    assert lines
    assert all(line.strip() and "\n" not in line and line.encode() for line in lines)
