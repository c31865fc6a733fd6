"""Messages to and from JSON."""

import json
import math
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from typing import Any, Generic, TypeVar, Union

import msgspec
import numpy as np
import orjson

from streams import limits
from streams.messages.common import Message, Reason, Rejected, listing

M = TypeVar("M", bound=Message)


def _plain(value: object) -> object:
    """Lets a message hold NumPy's arrays and numbers, and pandas' timestamps."""
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise NotImplementedError(f"a message cannot hold a {type(value).__name__}")
    return msgspec.Raw(orjson.dumps(np.ascontiguousarray(value), option=orjson.OPT_SERIALIZE_NUMPY))


encode = msgspec.json.Encoder(enc_hook=_plain).encode


@cache
def type_name(kind: type[Message]) -> str:
    """The `type` field of such messages."""
    return str(kind.__struct_config__.tag)


class Decoder(Generic[M]):
    """Reads messages of the given types, or raises `Rejected` with every fault it finds."""

    def __init__(self, *kinds: type[M]) -> None:
        self._kinds = {type_name(kind): kind for kind in kinds}
        self._decoder: msgspec.json.Decoder[M] = msgspec.json.Decoder(Union[kinds])  # noqa: UP007

    def __call__(self, value: bytes | None) -> M:
        if not value:
            raise Rejected(Reason("malformed", "the record has no value; send a JSON object"))
        if len(value) > limits.MESSAGE_BYTES:
            text = f"the message has {len(value)} bytes; the limit is {limits.MESSAGE_BYTES}"
            raise Rejected(Reason("too_large", text))
        try:
            return self._decoder.decode(value)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            faults = self._faults(value) or [str(error)]
            raise Rejected(*(Reason("malformed", fault[:300]) for fault in faults)) from None

    def _faults(self, value: bytes) -> list[str]:
        """The fast decoder stops at the first fault, and takes NaN for a syntax error."""
        try:
            fields = json.loads(value)
        except (ValueError, RecursionError):
            return ["the record is not JSON in UTF-8"]
        if not isinstance(fields, dict):
            return ["the record is not a JSON object"]
        kind = self._kinds.get(str(fields.pop("type", None)))
        if kind is None:
            return [f"`type` must be one of {', '.join(self._kinds)} on this topic"]
        return list(field_faults(kind, fields))


def field_faults(kind: type[Message], fields: dict[str, Any]) -> Iterator[str]:
    """What keeps `fields` from being a message of this kind, field by field."""
    known = {field.name: field for field in msgspec.structs.fields(kind)}
    if unknown := [ascii(name[:50]) for name in fields if name not in known]:
        yield f"unknown fields: {listing(unknown)}"
    for name, field in known.items():
        if name not in fields:
            if field.required:
                yield f"`{name}` is missing"
        elif not _finite(fields[name]):
            yield f"`{name}` holds NaN or infinity; only finite numbers are taken"
        else:
            try:
                msgspec.convert(fields[name], field.type)
            except (msgspec.ValidationError, UnicodeError) as error:
                yield f"`{name}`: {error}".replace("`$", f"`{name}")


def _finite(value: object, depth: int = 3) -> bool:
    if isinstance(value, list) and depth:
        return all(_finite(item, depth - 1) for item in value)
    return not isinstance(value, float) or math.isfinite(value)
