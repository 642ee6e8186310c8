"""A region's classes, each with the ids of its examples."""

from collections import Counter
from collections.abc import Mapping

Classes = dict[str, tuple[str, ...]]


def labels_by_example(classes: Classes | None) -> dict[str, str]:
    return {example: label for label, examples in (classes or {}).items() for example in examples}


def with_labels(classes: Classes, changes: Mapping[str, str | None]) -> Classes:
    """`classes` with these examples added or moved. None removes one."""
    changed: Classes = dict.fromkeys(classes, ())
    for example, label in {**labels_by_example(classes), **changes}.items():
        if label is not None:
            changed[label] = (*changed.get(label, ()), example)
    return {label: examples for label, examples in changed.items() if examples}


def follow_label(label: str, old: Classes | None, new: Classes | None) -> str:
    """What a class is called after any renames and merges: the class of most of its examples."""
    label_of = labels_by_example(new)
    heirs = Counter(label_of[one] for one in (old or {}).get(label, ()) if one in label_of)
    if not heirs or label in (new or {}):
        return label
    return heirs.most_common(1)[0][0]
