"""Users' YAML files, checked by pydantic, with errors of one line that name the field."""

import difflib
import re
from typing import Any, BinaryIO, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

Model = TypeVar("Model", bound=BaseModel)


class Section(BaseModel):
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


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to convert: YAML 1.1 reads 030 as 24, no as false."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        start: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping, seen = super().compose_mapping_node(anchor), set()
        for key, _ in mapping.value:
            if (name := str(key.value).strip()) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{name!r} is given twice", key.start_mark)
            seen.add(name)
        return mapping


def parse_yaml(text: str | bytes | BinaryIO) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise ValueError(f"line {line}: {cause}") from error
    except yaml.YAMLError as error:
        raise ValueError("must be YAML, saved as UTF-8 text") from error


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
