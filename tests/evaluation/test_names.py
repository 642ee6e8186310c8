import pytest

from edgeinfer.errors import InputError
from edgeinfer.evaluation.names import ClassNames
from edgeinfer.vision.labels import bundled_labels

IMAGENET = bundled_labels("imagenet")
SYNSETS = [line.split(" ", 1) for line in bundled_labels("imagenet_synsets")]


@pytest.mark.parametrize(
    ("labels", "name", "expected"),
    [
        (IMAGENET, "Great_White_Shark", 2),
        (IMAGENET, "Tinca tinca", 0),
        (IMAGENET, "tench, Tinca tinca", 0),
        (IMAGENET, "n03126707_crane", 517),
        (IMAGENET, "007", 7),
        (IMAGENET, "cardigan", 474),
        (["dog", "tench"], "n01440764", 1),
        (["n01440764", "n01443537"], "n01443537", 1),
        (["a", "A"], "A", 1),
        (["hot dog, dog", "dog"], "dog", 1),
        (["2", "1", "0"], "0", 2),
        (["tea", "caf\u00e9"], "Cafe\u0301", 1),
    ],
)
def test_a_name_finds_its_class(labels, name, expected):
    assert ClassNames(labels).class_of(name, name) == expected


@pytest.mark.parametrize("before", [[], ["background"]])
@pytest.mark.parametrize("labels", [IMAGENET, [names for _, names in SYNSETS]])
def test_every_wordnet_id_finds_its_class(before, labels):
    names = ClassNames([*before, *labels])
    found = [names.class_of(wordnet_id, "") - len(before) for wordnet_id, _ in SYNSETS]
    assert found == list(range(1000))


@pytest.mark.parametrize(
    ("labels", "name", "cause"),
    [
        (IMAGENET, "crane", r"fits 'crane \(bird\)' \(class 134\) and .* \(class 517\)"),
        (IMAGENET, "Cardigan", "fits 'Cardigan Welsh corgi'"),
        (IMAGENET, "1000", "none of the model's labels"),
        (IMAGENET, "xqzzy", "none of the model's labels$"),
        (["open", "closed"], "closd", "which are 'open', 'closed'"),
        (["1", "2", "3"], "0", "none of the model's labels"),
    ],
)
def test_a_name_of_no_class_or_of_two_is_refused(labels, name, cause):
    with pytest.raises(InputError, match=f"^pictures/{name}: .*{cause}"):
        ClassNames(labels).class_of(name, f"pictures/{name}")
