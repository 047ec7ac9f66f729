"""Users' YAML files, checked by pydantic, with errors of one line that name the field."""

import dataclasses
import difflib
import math
import re
from collections.abc import Callable
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator, model_validator

from ..runtime.files import File

Model = TypeVar("Model", bound=BaseModel)

MAX_YAML_BYTES = 4 * 2**20
MAX_YAML_VALUES = 500_000  # with each alias spelled out
MAX_YAML_DEPTH = 32


class Section(BaseModel):
    # `_known_keys` refuses a section's own extras; "forbid" those of the dataclasses within it.
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, str_strip_whitespace=True, frozen=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, section: Any) -> Any:
        """Before all else, since a misspelt key also looks like a missing one."""
        known = {name.lower(): name for name in cls.model_fields}
        if not isinstance(section, dict):
            raise ValueError(f"must be `key: value` pairs, of {', '.join(known.values())}")
        for key in section:
            if key not in cls.model_fields:
                close = difflib.get_close_matches(str(key).lower(), known, 1)
                hint = f"did you mean {known[close[0]]}?" if close else None
                raise ValueError(
                    f"unknown key {key!r}; {hint or 'use ' + ', '.join(known.values())}"
                )
        return {key: value for key, value in section.items() if value is not None}

    @field_validator("*", mode="wrap")
    @classmethod
    def _no_thousands(cls, given: Any, convert: Callable[[Any], Any]) -> Any:
        value = convert(given)
        _check_thousands(given, value)
        return value


def _check_thousands(given: Any, value: Any) -> None:
    """Pydantic takes 12.000 for the whole number 12."""
    if isinstance(given, dict) and dataclasses.is_dataclass(value):
        for key, text in given.items():
            _check_thousands(text, getattr(value, key))
    elif isinstance(given, list) and isinstance(value, list | tuple):
        for text, item in zip(given, value, strict=False):
            _check_thousands(text, item)
    elif type(value) is int and re.fullmatch(r"[1-9]\d{0,2}\.000", str(given)):
        raise ValueError(f"{given!r} may be {value} or {value}000; write it without the point")


def _refusal(cause: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=cause, problem_mark=mark)


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to convert: YAML 1.1 reads 030 as 24, no as false."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        start: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self._depth = 0
        self._values: float = 0
        self._sizes: dict[Any, float] = {}  # the values in each node

    def scan_plain(self) -> yaml.ScalarToken:
        token = super().scan_plain()
        if ":\xa0" in token.value:  # as in text that is copied from a web page
            raise _refusal("a no-break space follows the colon; type a plain one", token.start_mark)
        return token

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Bounds what the file grows to: a few aliases can stand for billions of values."""
        mark = self.peek_event().start_mark
        self._depth += 1
        if self._depth > MAX_YAML_DEPTH:
            raise _refusal(f"nested more than {MAX_YAML_DEPTH} deep", mark)
        before, alias = self._values, self.check_event(yaml.AliasEvent)
        node = super().compose_node(parent, index)
        # An alias of a node that is not yet whole lies within that node.
        self._values += self._sizes.get(node, math.inf) if alias else 1
        self._sizes.setdefault(node, self._values - before)
        self._depth -= 1
        if self._values > MAX_YAML_VALUES:
            raise _refusal(f"over {MAX_YAML_VALUES:,} values, with aliases spelled out", mark)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping, seen = super().compose_mapping_node(anchor), set()
        for key, _ in mapping.value:
            if (name := str(key.value).strip()) in seen:
                raise _refusal(f"{name!r} is given twice", key.start_mark)
            seen.add(name)
        return mapping


def parse_yaml(text: str | bytes) -> Any:
    if len(text) > MAX_YAML_BYTES:
        raise ValueError(f"must be YAML, of at most {MAX_YAML_BYTES >> 20} MiB")
    try:
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise ValueError(f"line {line}: {cause}") from error
    except yaml.YAMLError as error:
        raise ValueError(
            "must be YAML, saved as UTF-8 text; a video or picture is named in a scene file"
        ) from error


def read_yaml(file: File) -> Any:
    with open(file, "rb") as stream:
        return parse_yaml(stream.read(MAX_YAML_BYTES + 1))  # enough to tell that it is too long


def validated(model: type[Model], fields: Any) -> Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise ValueError(_describe(error)) from error


def _describe(error: ValidationError) -> str:
    first = error.errors()[0]
    # The branches of a union are in the location too, under names that no key has.
    steps = (step for step in first["loc"] if not re.search(r"^<.*>$|^constrained-|\[", str(step)))
    field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    cause = first["msg"].removeprefix("Value error, ")
    if first["type"] == "unexpected_keyword_argument":
        cause = "unknown key"
    elif isinstance(first["input"], str) and first["type"] != "value_error":
        cause += f", got {first['input']!r}"
    return f"{field.lstrip('.')}: {cause}" if field else cause
