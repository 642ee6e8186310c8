"""Whether teaching again did better, told from scenes that neither model had learnt from.

A model answers for an example that it learnt from with its cross-validation, which its report
keeps. The model before answers for newer examples by looking at them.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from edgeinfer.daemon.classes import Classes, follow_label, labels_by_example
from edgeinfer.daemon.state import Taught

Answers = Mapping[str, str]  # the label for each example, "unknown" included


class Comparison(NamedTuple):
    scenes: int  # for which both models have a fair answer
    before: int  # of those, how many each got right
    now: int
    added: int  # the examples that the model before had not learnt from
    missed: int  # of those, how many it did not get right


def compare(
    old: Taught,
    ask_old: Callable[[list[str]], Answers],
    classes: Classes,
    held_out: Answers,
    scenes: Mapping[str, int],
) -> Comparison:
    """`classes`, `held_out` and `scenes` are those of the new model."""
    truth = labels_by_example(classes)
    learnt = labels_by_example(old.classes)
    fresh = ask_old([example for example in scenes if example not in learnt])
    old_held_out: Answers = (old.report or {}).get("held_out", {})
    old_answers = {
        example: follow_label(label, old.classes, classes)
        for example, label in {**old_held_out, **fresh}.items()
    }

    members = defaultdict[int, list[str]](list)
    for example, scene in scenes.items():
        members[scene].append(example)
    tests = []
    for examples in members.values():
        # The old model has as good as seen a new example that joins a scene which it knew.
        fair = [one for one in examples if one in learnt] or examples
        if all(one in old_answers and one in held_out for one in fair):
            tests.append(fair)

    def count_right(answers: Answers) -> int:
        return sum(
            2 * sum(answers[one] == truth[one] for one in test) > len(test) for test in tests
        )

    return Comparison(
        scenes=len(tests),
        before=count_right(old_answers),
        now=count_right(held_out),
        added=len(fresh),
        missed=sum(old_answers[one] != truth[one] for one in fresh),
    )
