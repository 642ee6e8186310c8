"""`files`: images on disk, named one by one, by folder or by pattern."""

import glob
import os
import sys
from collections.abc import Iterator

from edgeinfer.errors import InputError
from edgeinfer.stream import Stream
from edgeinfer.vision import IMAGE_SUFFIXES, Frame


def files(*inputs: str | os.PathLike[str]) -> Stream[Frame]:
    """A frame for each file, each image in a folder and below it, and each match of a pattern.

    `-` is one image on standard input. Nothing is read until a later step needs the pixels.
    """
    names = [os.fspath(one) for one in inputs]
    return Stream(names, name="inputs").flat_map(_frames, name="files")


def _frames(name: str) -> Iterator[Frame]:
    if name == "-":
        yield Frame.of(sys.stdin.buffer, "<stdin>")
        return
    found = False
    for path in find_images(name):
        found = True
        yield Frame.of(path)
    if not found:
        raise InputError(name, "holds no images" if os.path.isdir(name) else "matches no images")


def find_images(name: str) -> Iterator[str]:
    """The paths that one input stands for, sorted. A file that is named outright always counts."""
    if os.path.isdir(name):
        yield from _walk(name, set())
    elif os.path.lexists(name) or glob.escape(name) == name:  # `[1].jpg` may be a real name
        yield name
    else:
        seen: set[tuple[int, int]] = set()
        for match in sorted(glob.iglob(os.path.expanduser(name), recursive=True)):
            if not os.path.isdir(match):
                yield from filter(is_image_name, [match])
            elif "**" not in name:  # which matches the files inside as well
                yield from _walk(match, seen)


def is_image_name(path: str) -> bool:
    name = os.path.basename(path)
    return not name.startswith(".") and os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES


def _walk(folder: str, seen: set[tuple[int, int]]) -> Iterator[str]:
    """Follows links, but enters no folder twice, so a loop of links ends."""
    try:
        status = os.stat(folder)
        if (identity := (status.st_dev, status.st_ino)) in seen:
            return
        seen.add(identity)
        with os.scandir(folder) as entries:
            listing = sorted((entry.name, _is_folder(entry)) for entry in entries)
    except OSError:
        yield folder  # reading it fails for the same cause, in its place and alone
        return
    for name, is_folder in listing:
        path = os.path.join(folder, name)
        if is_folder and not name.startswith("."):
            yield from _walk(path, seen)
        elif not is_folder and is_image_name(name):
            yield path


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
