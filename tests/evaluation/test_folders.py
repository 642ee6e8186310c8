from pathlib import Path

import pytest

from edgeinfer.errors import ConfigError
from edgeinfer.evaluation.folders import read_dataset


def lay_out(root, *names):
    for name in names:
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    return read_dataset(root)


def counts(split):
    return {name: len(paths) for name, paths in split.classes.items()}


def test_subfolders_are_classes_and_hidden_ones_are_skipped(tmp_path):
    hidden = ".git/a.jpg", "__MACOSX/cat/a.jpg", "cat/@eaDir/a.jpg", "cat/._a.jpg", "._b.jpg"
    dataset = lay_out(tmp_path, "cat/a.jpg", "cat/x/b.png", "dog/notes.txt", "loose.jpg", *hidden)
    assert counts(dataset.training) == {"cat": 2, "dog": 0}
    assert dataset.training.unlabelled == [str(tmp_path / "loose.jpg")]
    assert (dataset.training.name, dataset.held_out) == ("", None)


@pytest.mark.parametrize(
    ("splits", "held_out"),
    [
        (["train", "val"], "val"),
        (["train", "valid", "test"], "test"),
        (["Train", "VALIDATION"], "VALIDATION"),
        (["Training", "Testing"], "Testing"),
    ],
)
def test_splits_are_no_classes(tmp_path, splits, held_out):
    files = [f"{split}/{label}/a.jpg" for split in splits for label in ("train", "bus")]
    dataset = lay_out(tmp_path, *files, "train.cache", "runs/log.txt")
    assert (dataset.training.name, dataset.held_out.name) == (splits[0], held_out)
    assert counts(dataset.training) == counts(dataset.held_out) == {"bus": 1, "train": 1}


@pytest.mark.parametrize(
    "files",
    [
        ["train/a.jpg", "bus/a.jpg", "test/a.jpg"],
        ["train/a.jpg", "test/a.jpg"],
        ["train/day/a.jpg", "train/night/a.jpg", "bus/day/a.jpg"],
        ["train/steam/a.jpg", "test/litmus/a.jpg", "bus/a.jpg"],
    ],
)
def test_classes_may_have_the_names_of_splits(tmp_path, files):
    dataset = lay_out(tmp_path, *files)
    assert set(dataset.training.classes) == {Path(file).parts[0] for file in files}
    assert dataset.held_out is None


def test_a_test_split_without_labels_is_not_held_out(tmp_path):
    dataset = lay_out(tmp_path, "train/cat/a.jpg", "val/cat/a.jpg", "test/a.jpg")
    assert dataset.held_out.name == "val"


def test_splits_without_class_folders_have_no_classes(tmp_path):
    dataset = lay_out(tmp_path, "train/a.jpg", "valid/a.jpg", "test/a.jpg")
    assert (dataset.training.classes, dataset.held_out) == ({}, None)


def test_splits_beside_another_folder_are_ambiguous(tmp_path):
    with pytest.raises(ConfigError, match=r"train and val look like splits.* extra is no split"):
        lay_out(tmp_path, "train/cat/a.jpg", "val/cat/a.jpg", "extra/a.jpg")


def test_a_picture_in_two_splits_is_noticed(tmp_path):
    dataset = lay_out(tmp_path, "train/cat/a.jpg", "val/cat/bbb.jpg", "val/dog/c.jpg")
    (tmp_path / "val/dog/c.jpg").write_text("train/cat/a.jpg")
    copies = {str(tmp_path / "val/dog/c.jpg"): str(tmp_path / "train/cat/a.jpg")}
    assert dataset.copies(dataset.held_out) == copies


def test_a_mapping_takes_folders_and_files(tmp_path):
    lay_out(tmp_path, "x/a.jpg", "x/b.jpg")
    dataset = read_dataset({"train": tmp_path / "x", "val": [tmp_path / "x/a.jpg"]})
    assert counts(dataset.training) == {"train": 2, "val": 1}
