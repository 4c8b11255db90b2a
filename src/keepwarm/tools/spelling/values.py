"""Mending values whose type is off but whose meaning is sure, by a JSON schema. The rest is left as it came."""

import re
from typing import Any

import msgspec

from keepwarm import regex
from keepwarm.prompt.entries import Json

_DEEPEST = 20  # a schema may refer to itself
_INTEGER = regex.lazy(r"-?(0|[1-9][0-9]{0,17})")
_DECIMAL = regex.lazy(r"-?(0|[1-9][0-9]{0,17})\.[0-9]{1,17}")
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_TYPES: dict[type, tuple[str, ...]] = {
    type(None): ("null",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    str: ("string",),
    list: ("array",),
    dict: ("object",),
}


class _Form(msgspec.Struct, frozen=True):
    """One type that a value may have."""

    type: str
    schema: Json


def mended(arguments: Json, schema: Json) -> Json:
    return _Mender(schema).members(arguments, schema, 0)


def decoded(value: object) -> object:
    """The list or object that a string spells out in JSON. Any other value is given back."""
    if not (isinstance(value, str) and value.lstrip().startswith(("[", "{"))):
        return value
    try:
        return msgspec.json.decode(value)
    except (msgspec.MsgspecError, RecursionError, UnicodeError):
        return value


class _Mender:
    def __init__(self, root: Json) -> None:
        self._root = root

    def members(self, given: Json, schema: Json, depth: int) -> Json:
        properties = schema.get("properties")
        required = schema.get("required")
        if not isinstance(properties, dict):
            return given
        members = {}
        for key, value in given.items():
            forms = self._forms(properties.get(key), depth)
            is_optional = not (isinstance(required, list) and key in required)
            if value is None and is_optional and forms and not _fitting(value, forms):
                continue  # null for "left out"
            members[key] = self._value(value, forms, depth + 1)
        return members

    def _value(self, value: Any, forms: list[_Form], depth: int) -> Any:
        if not _fitting(value, forms):
            readings = [reading for form in forms if (reading := _read_as(form.type, value)) is not None]
            if not readings or any(repr(reading) != repr(readings[0]) for reading in readings):
                return value
            value = readings[0]
        fitting = _fitting(value, forms)
        if len(fitting) != 1:
            return value
        schema = fitting[0].schema
        if isinstance(value, dict):
            return self.members(value, schema, depth)
        if isinstance(value, list) and "prefixItems" not in schema:
            item_forms = self._forms(schema.get("items"), depth)
            return [self._value(item, item_forms, depth + 1) for item in value]
        return value

    def _forms(self, schema: object, depth: int) -> list[_Form]:
        """Empty if the schema takes any type, or does not say."""
        if not isinstance(schema, dict) or depth > _DEEPEST:
            return []
        if isinstance(schema.get("$ref"), str):
            return self._forms(self._referred(schema["$ref"]), depth + 1)
        types = schema.get("type")
        if types:
            return [_Form(name, schema) for name in (types if isinstance(types, list) else [types])]
        choices = schema.get("anyOf") or schema.get("oneOf")
        if not isinstance(choices, list):
            return []
        if any(isinstance(choice, dict) and "$ref" in choice for choice in choices):
            depth += _DEEPEST // 4  # references that branch must not multiply without bound
        each = [self._forms(choice, depth + 1) for choice in choices]
        return [form for forms in each for form in forms] if all(each) else []

    def _referred(self, reference: str) -> object:
        target: object = self._root if reference.startswith("#") else None
        for key in reference.split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        return target


def _fitting(value: object, forms: list[_Form]) -> list[_Form]:
    return [form for form in forms if form.type in _TYPES.get(type(value), ())]


def _read_as(kind: str, value: object) -> object:
    """What the value surely means as this type. None if that is not sure."""
    is_whole_number = type(value) is int
    match kind:
        case "string" if is_whole_number:  # but not 1.10, which has lost a digit by now
            return str(value)
        case "boolean" if isinstance(value, str) or is_whole_number:
            return _BOOLEANS.get(str(value).strip().lower())
        case "integer" if isinstance(value, float) and value.is_integer():
            return int(value)
        case "integer" | "number" if isinstance(value, str) and _INTEGER.fullmatch(value.strip()):
            return int(value)
        case "number" if isinstance(value, str) and _DECIMAL.fullmatch(value.strip()):
            return float(value)
        case "object" if isinstance(decoded(value), dict):
            return decoded(value)
        case "array":
            return _as_list(decoded(value))
    return None


def _as_list(value: object) -> object:
    if value is None or isinstance(value, list):
        return value
    # Such a string may be several items, or none, or a list in broken JSON.
    if isinstance(value, str) and (not value or re.search(r"[\s,;\[]", value)):
        return None
    return [value]
