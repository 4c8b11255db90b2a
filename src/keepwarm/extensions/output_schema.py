"""An answer that must be JSON, and fit a schema."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from keepwarm import regex
from keepwarm.agent.events import Notice
from keepwarm.agent.extension import Extension, Host
from keepwarm.errors import ConfigError, KeepwarmError
from keepwarm.prompt.entries import Json, Note
from keepwarm.workspace.text import clip

RETRIES = 2
_MOST_FAULTS = 5  # named at once
_TOPIC = "output schema"
_FENCED = regex.lazy(r"```(?:json)?[ \t]*\n(.*)\n```", re.DOTALL | re.IGNORECASE)


class _Misfit(KeepwarmError):
    """Why an answer cannot be taken."""


class OutputSchema(Extension):
    """The schema is a note rather than a field of the request, so it works with any provider and keeps the cache."""

    def __init__(self, schema: Json | None) -> None:
        self._schema = schema
        self._validator = None if schema is None else _validator(schema)
        self._sent_back = 0

    async def start(self, host: Host) -> None:
        self._emit = host.emit

    def facts(self) -> Iterator[Note]:
        if self._schema is None:  # An earlier run of this session may have had one.
            yield Note("Your answers need no longer be JSON.", _TOPIC, "")
            return
        schema = msgspec.json.encode(self._schema).decode()
        rule = "When the work is done, your last reply must be one JSON value and nothing else. It must fit this schema"
        yield Note(f"{rule}:\n{schema}", _TOPIC, schema)

    def begin_turn(self) -> None:
        self._sent_back = 0

    async def on_stop(self, text: str) -> str | None:
        if self._validator is None or self._sent_back == RETRIES:
            return None
        try:
            self._value(text)
        except _Misfit as misfit:
            self._sent_back += 1
            self._emit(Notice(f"The answer goes back to the model, as it {misfit}"))
            return f"Your answer {misfit}\nGive it again, as one JSON value that fits the schema, and nothing else."
        return None

    def output(self, text: str) -> object:
        if self._validator is None:
            return None
        try:
            return self._value(text)
        except _Misfit as misfit:
            raise KeepwarmError(f"The model's last answer {misfit} Try a simpler schema or another model.") from None

    def _value(self, text: str) -> object:
        assert self._validator
        fenced = _FENCED.fullmatch(text.strip())
        try:
            value = msgspec.json.decode(fenced[1] if fenced else text)
            errors = list(islice(self._validator.iter_errors(value), _MOST_FAULTS))
        except msgspec.DecodeError as error:
            # The decoder takes "no" for the beginning of null, and would call it truncated.
            is_prose = text.lstrip()[:1].isalpha()
            raise _Misfit("is not JSON, but plain text." if is_prose else f"is not JSON: {error}.") from None
        except RecursionError:
            raise _Misfit("is nested too deeply to check, or the schema refers to itself without end.") from None
        if errors:
            faults = "; ".join(f"at {error.json_path}, {clip(error.message, 300)}" for error in errors)
            raise _Misfit(f"does not fit the schema: {faults}.")
        return value


def _validator(schema: Json) -> Any:
    """Raises ConfigError for a schema that cannot be used, before any work is paid for."""
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise ConfigError('The output schema is not a JSON Schema. Give an object, such as {"type": "object"}.')
    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    registry: Registry[Any] = Registry()  # It is empty, so that no reference is fetched from the network.
    try:
        kind.check_schema(schema)
        resource = DRAFT202012.detect(schema).create_resource(schema)
        _follow_references(resource, registry.resolver_with_root(resource))
    except jsonschema.SchemaError as error:
        raise ConfigError(f"The output schema is wrong at {error.json_path}: {clip(error.message, 300)}.") from None
    except Unresolvable as error:
        raise ConfigError(f"The output schema refers to {error.ref}, which is not in it. Put that in $defs.") from None
    except RecursionError:
        raise ConfigError("The output schema is nested too deeply. Give a simpler one.") from None
    return kind(schema, registry=registry)


def _follow_references(resource: Any, resolver: Any) -> None:
    if isinstance(resource.contents, dict) and "$ref" in resource.contents:
        resolver.lookup(resource.contents["$ref"])
    for part in resource.subresources():
        _follow_references(part, resolver.in_subresource(part))
