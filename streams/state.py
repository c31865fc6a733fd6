"""State records as bytes: a version, then MessagePack, with arrays stored bit for bit."""

from collections.abc import MutableMapping
from typing import Union

import msgspec
import numpy as np

from streams.errors import StreamsError

VERSION = 1


class Stored(msgspec.Struct, tag=True):
    """One entry of a table. Its class name and field names are part of the stored format."""


# An entry changed in place must be assigned again, or the change is never written.
Table = MutableMapping[str, Stored]


def key_of(subject: str, *parts: object) -> str:
    """Names hold no control characters, so keys cannot collide."""
    return "\t".join([subject, *map(str, parts)])


def subject_of(key: str) -> str:
    return key.partition("\t")[0]


def _pack(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(f"state cannot hold a {type(value).__name__}")


def _unpack(_: type, packed: tuple[str, list[int], bytes]) -> object:
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape).copy()


class StateCodec:
    def __init__(self, *kinds: type[Stored]) -> None:
        self._encoder = msgspec.msgpack.Encoder(enc_hook=_pack)
        self._decoder: msgspec.msgpack.Decoder[Stored] = msgspec.msgpack.Decoder(
            Union[kinds],  # noqa: UP007
            dec_hook=_unpack,
        )

    def encode(self, entry: Stored) -> bytes:
        return bytes([VERSION]) + self._encoder.encode(entry)

    def decode(self, data: bytes) -> Stored:
        if data[0] != VERSION:
            raise StreamsError(
                f"stored state has format {data[0]} and this release reads {VERSION}; upgrade it"
            )
        return self._decoder.decode(memoryview(data)[1:])
