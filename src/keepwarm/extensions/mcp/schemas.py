"""A tool's schema and its validator. Many schemas are slightly off, and are mended where their meaning is sure."""

from typing import Any

from jsonschema import Draft4Validator, Draft7Validator, Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry

from keepwarm.prompt.entries import Json

_TYPE_NAMES = {
    **dict.fromkeys(("str", "text"), "string"),
    **dict.fromkeys(("int", "long", "int32", "int64"), "integer"),
    **dict.fromkeys(("float", "double"), "number"),
    **dict.fromkeys(("dict", "map"), "object"),
    "bool": "boolean",
    "list": "array",
    "none": "null",
}
_HOLD_ONE_SCHEMA = ("items", "additionalProperties", "contains", "propertyNames", "not", "if", "then", "else")
_HOLD_A_LIST = ("anyOf", "oneOf", "allOf", "prefixItems", "items")
_HOLD_A_TABLE = ("properties", "patternProperties", "$defs", "definitions")
# A keyword whose value is of another type is left out. The server still judges the call.
_VALUE_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("title", "description", "format", "pattern", "$schema", "$ref"), (str,)),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), (int, float)),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"), (int,)),
    **dict.fromkeys(("uniqueItems", "deprecated", "readOnly", "writeOnly"), (bool,)),
    **dict.fromkeys(("enum", "examples", *_HOLD_A_LIST), (list,)),
    **dict.fromkeys(_HOLD_A_TABLE, (dict,)),
    **dict.fromkeys(_HOLD_ONE_SCHEMA, (dict, bool, str)),
    "items": (dict, bool, str, list),
    "type": (str, list),
}


def validator(schema: Json) -> Any:
    """Raises ValueError if the schema is invalid. Many follow an older draft without saying so."""
    if schema.get("type", "object") != "object":
        raise ValueError("its schema does not describe an object")
    drafts: list[Any] = [Draft202012Validator, Draft7Validator, Draft4Validator]
    if isinstance(schema.get("$schema"), str):
        drafts.insert(0, validator_for(schema, Draft202012Validator))
    errors = []
    for draft in drafts:
        try:
            draft.check_schema(schema, format_checker=None)
            return draft(schema, registry=Registry())  # The empty registry keeps any `$ref` off the network.
        except SchemaError as error:
            errors.append(f"its schema is invalid at {error.json_path}: {error.message}")
    raise ValueError(errors[0])


def mended(schema: Any) -> Any:
    """The schema without the common slips, such as `"type": "int"`, a null, or `"required": false` on a property."""
    if isinstance(schema, str):
        schema = {"type": schema}
    if not isinstance(schema, dict):
        return True if schema is None else schema
    result: Json = {}
    for keyword, value in schema.items():
        if keyword in _VALUE_TYPES and type(value) not in _VALUE_TYPES[keyword]:
            continue
        if keyword in _HOLD_A_TABLE:
            result[keyword] = {name: mended(inner) for name, inner in value.items()}
        elif keyword in _HOLD_A_LIST and isinstance(value, list):
            result[keyword] = [mended(inner) for inner in value]
        elif keyword in _HOLD_ONE_SCHEMA:
            result[keyword] = mended(value)
        elif keyword == "type":
            result |= _type(value)
        elif keyword != "required":
            result[keyword] = value
    required = _required(schema)
    return result | {"required": required} if required else result


def _type(given: str | list[Any]) -> Json:
    spellings = [str(name).lower() for name in (given if isinstance(given, list) else [given])]
    names = list(dict.fromkeys(_TYPE_NAMES.get(name, name) for name in spellings))
    if not names or "any" in names or "" in names:
        return {}
    return {"type": names[0] if len(names) == 1 else names}


def _required(schema: Json) -> list[str]:
    """The names that are listed, and those of the properties that say `"required": true`, as draft 3 had it."""
    listed = schema.get("required")
    names = [name for name in listed if isinstance(name, str)] if isinstance(listed, list) else []
    properties = schema.get("properties")
    if isinstance(properties, dict):
        for name, inner in properties.items():
            if name == listed or (isinstance(inner, dict) and inner.get("required") is True):
                names.append(name)
    return list(dict.fromkeys(names))
