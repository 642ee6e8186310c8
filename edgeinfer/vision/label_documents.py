"""Labels in JSON, Python literals, YAML and protobuf text."""

import ast
import json
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from edgeinfer.errors import ModelError
from edgeinfer.vision.label_numbers import Readings, as_number, by_number, is_complete, is_number
from edgeinfer.vision.label_tables import read_columns

# Where a config keeps its labels, the likeliest first.
_LABEL_KEYS = (
    *("id2label", "names", "labels", "classes", "class_names", "label_names", "categories"),
    *("label2id", "class_to_idx", "class_indices"),
)
_LITERAL_START = re.compile(  # but not "[other]"
    r"""\s*+(\w+ *= *)?(\{|\[\s*["'\[({\]]|\[[\d\s,]*\]\s*\Z)"""
)
_YAML_NAMES = re.compile(r"^names *:", re.MULTILINE)
_LABEL_MAP_ITEM = re.compile(r"^[ \t]*+item\s*+:?\s*+\{", re.MULTILINE)


def parse_document(text: str, suffix: str) -> object | None:
    """The value in `text`, or None if it is plain lines. `suffix` is that of its file."""
    if suffix == ".json" or _LITERAL_START.match(text):
        return _parse_literal(text)
    if _LABEL_MAP_ITEM.search(text):
        return _parse_label_map(text)
    if suffix in (".yaml", ".yml") or _YAML_NAMES.search(text):
        value = _parse_yaml(text)
        return None if isinstance(value, str) else value
    return None


def read_document(value: object) -> Readings:
    """Read the labels in a parsed list or mapping, which may be a part of a config."""
    if isinstance(value, Mapping):
        value = _labels_of_config(value)
    if isinstance(value, Mapping):
        return _read_pairs(list(value.items()))
    if not isinstance(value, list | tuple):
        raise ModelError(f"labels must be a list or a mapping, not {reprlib.repr(value)}")
    if value and all(isinstance(item, Mapping) for item in value):
        header = list(dict.fromkeys(key for item in value for key in item))
        rows = [[_cell(item.get(key)) for key in header] for item in value]
        return read_columns(list(map(str, header)), rows)
    if value and all(isinstance(item, list | tuple) and len(item) == 2 for item in value):
        return _read_pairs(value)
    return Readings((value,))


def _labels_of_config(config: Mapping[Any, Any]) -> object:
    for key in _LABEL_KEYS:
        value = config.get(key)
        if isinstance(value, str) and _LITERAL_START.match(value):  # as in ONNX metadata
            return _parse_literal(value)
        if isinstance(value, list | tuple | Mapping):
            return value
    return config


def _read_pairs(pairs: Sequence[Sequence[Any]]) -> Readings:
    keys = [key for key, _ in pairs]
    values = [value for _, value in pairs]
    has_numbered_keys = all(is_number(_cell(key)) for key in keys)
    has_numbered_values = all(is_number(_cell(value)) for value in values)
    if has_numbered_keys and has_numbered_values and pairs:
        # Keras gives {"1": 0, "10": 1, "2": 2} for classes that are named by numbers.
        is_typed = isinstance(keys[0], str) and all(isinstance(value, int) for value in values)
        has_numbered_keys = not (is_typed and is_complete(values))
    if has_numbered_keys:
        return by_number([(as_number(str(key)), _name(value)) for key, value in pairs])
    if has_numbered_values:
        return by_number([(as_number(str(value)), key) for key, value in pairs])
    raise ModelError(
        "labels must be a list, a mapping with class numbers, or a config that has one under "
        f"{', '.join(_LABEL_KEYS[:3])} or the like; its keys are {reprlib.repr(keys)}"
    )


def _name(value: Any) -> Any:
    if isinstance(value, list | tuple) and len(value) == 2:  # Keras: a synset id, then the name
        return value[1] if re.fullmatch(r"n\d+", _cell(value[0])) else value
    return _cell(value) or value


def _cell(value: object) -> str:
    return str(value) if isinstance(value, str | int) and not isinstance(value, bool) else ""


def _parse_literal(text: str) -> object:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats) or []
    except (ValueError, RecursionError) as json_error:
        try:
            return _parse_python(text)
        except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
            raise ModelError(f"is not valid JSON or Python: {json_error}") from None


def _parse_python(text: str) -> object:
    """Reads a literal, which may be assigned to a name. Nothing is run."""
    source = re.sub(r"\A\w+ *=", "", text.strip()).strip()
    tree = ast.parse(source, mode="eval")
    for node in ast.walk(tree):
        if isinstance(node, ast.Dict):
            _without_repeats((ast.literal_eval(key), None) for key in node.keys if key)
    return ast.literal_eval(tree) or []


def _parse_yaml(text: str) -> object:
    import yaml

    class Loader(yaml.BaseLoader):  # it leaves "no", "on" and "007" as text
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            return _without_repeats(self.construct_pairs(node, deep))

    try:
        return yaml.load(text, Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ModelError(f"is not valid YAML: {' '.join(str(error).split()):.200}") from None


def _parse_label_map(text: str) -> list[dict[str, object]]:
    """The items of a label map, as TensorFlow's and Caffe's detectors have them."""
    from google.protobuf import (  # type: ignore[import-untyped]
        descriptor_pb2,
        message_factory,
        text_format,
    )

    field = descriptor_pb2.FieldDescriptorProto
    schema = descriptor_pb2.FileDescriptorProto(name="label_map.proto")
    item = schema.message_type.add(name="Item")
    item.field.add(name="id", number=1, type=field.TYPE_UINT32)
    item.field.add(name="label", number=2, type=field.TYPE_UINT32)
    item.field.add(name="name", number=3, type=field.TYPE_STRING)
    item.field.add(name="display_name", number=4, type=field.TYPE_STRING)
    schema.message_type.add(name="LabelMap").field.add(
        name="item", number=1, type_name="Item", label=field.LABEL_REPEATED
    )
    label_map = message_factory.GetMessages([schema])["LabelMap"]()
    try:
        text_format.Parse(text, label_map, allow_unknown_field=True)
    except (text_format.ParseError, RecursionError) as error:
        raise ModelError(f"is not a valid label map: {error!s:.200}") from None
    return [{key.name: value for key, value in one.ListFields()} for one in label_map.item]


def _without_repeats(pairs: Iterable[Sequence[Any]]) -> dict[Any, Any]:
    mapping = {}
    for key, value in pairs:
        if not isinstance(key, str | int):
            raise ModelError(f"{reprlib.repr(key)} is neither a label nor a class number")
        if key in mapping and is_number(_cell(key)):
            raise ModelError(f"class {key} has two labels")
        mapping[key] = value
    return mapping
