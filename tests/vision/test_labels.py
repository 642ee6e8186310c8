import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeinfer.errors import ModelError
from edgeinfer.vision import labels, labels_from, read_labels


@pytest.fixture
def read(tmp_path):
    def write_and_read(content):
        path = tmp_path / "labels.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_labels(path)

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
        ("{0: 'cat',\n 1: 'dog'}", "not valid JSON"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
        ('{"0": "cat", "2": "dog"}', "no label for class 1"),
        ('{"1": "cat", "2": "dog"}', "no label for class 0"),
        ('{"0": "cat", "0": "dog"}', "class 0 has two labels"),
        ('{"id2label": null}', "must be a list"),
        ("cat\ndog".encode("utf-16"), "not UTF-8"),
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


PIECES = [*'[]{}",: \t\r\n\ufeff\x00\x85\u2028é0', "id2label", '"0"', '"a"', "\\ud800", "n01440764"]


@given(st.binary() | st.lists(st.sampled_from(PIECES)).map(lambda parts: "".join(parts).encode()))
def test_any_file_gives_labels_or_one_line(tmp_path_factory, content):
    (path := tmp_path_factory.getbasetemp() / "any.txt").write_bytes(content)
    try:
        lines = read_labels(path)
    except ModelError as error:
        lines = [str(error)]
    assert lines
    assert all(line.strip() and "\n" not in line and line.encode() for line in lines)
