"""Specs are frozen, refuse keys that they do not know, and fail with one clear message."""

import textwrap
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ebm_tasks.errors import InputError


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")


def split_words(words: Any) -> Any:
    """A list of words, from a list or from one text with commas."""
    words = words.split(",") if isinstance(words, str) else words
    return [str(word).strip() for word in words] if isinstance(words, list | tuple) else words


S = TypeVar("S", bound=Spec)


def validate(kind: type[S], values: Mapping[str, Any]) -> S:
    """Build a spec, or raise one message that names each key at fault."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults: dict[str, str] = {}
        for fault in error.errors():
            keys = _typed_keys(fault["loc"], values, fault["type"] == "missing")
            faults.setdefault(".".join(keys), _explain(fault, keys))
        lines = [f"{key}: {reason}" if key else reason for key, reason in faults.items()]
        raise InputError(f"Bad spec. {'; '.join(lines)}.") from None


def _typed_keys(location: tuple[int | str, ...], values: Any, missing: bool) -> list[str]:
    """The keys as the user wrote them, without the union members that pydantic adds."""
    keys = []
    for part in location:
        if isinstance(values, Mapping) and part in values:
            keys.append(str(part))
            values = values[part]
    return [*keys, str(location[-1])] if missing else keys


def _explain(fault: Mapping[str, Any], keys: list[str]) -> str:
    given = textwrap.shorten(repr(fault["input"]), 80, placeholder=" ...")
    match fault["type"]:
        case "extra_forbidden":
            kinds = [part for part in fault["loc"][:-1] if part not in keys]
            return f"unknown key for {kinds[-1]!r}" if kinds else "unknown key"
        case "union_tag_not_found" if not isinstance(fault["input"], Mapping):
            return f"input should be a dictionary, not {given}"
        case "missing":
            return "missing"
        case "value_error":
            return str(fault["ctx"]["error"])
        case "union_tag_invalid":
            return "{discriminator} is one of {expected_tags}, not {tag!r}".format(**fault["ctx"])
    return f"{fault['msg'][0].lower()}{fault['msg'][1:]}, not {given}"
