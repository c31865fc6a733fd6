"""Ed25519 signatures over a record's topic and exact bytes, carried in a Kafka header."""

import base64
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey

from streams.messages.common import Reason, Rejected

HEADER = "signature"


def _signed_bytes(topic: str, value: bytes) -> bytes:
    # The topic's full name keeps a message for a test deployment out of the real one.
    return topic.encode() + b"\n" + value


def sign(key: SigningKey, topic: str, value: bytes) -> bytes:
    """The value of the signature header."""
    return base64.b64encode(key.sign(_signed_bytes(topic, value)).signature)


def public_key(key: SigningKey) -> str:
    """As a definition lists it."""
    return base64.b64encode(bytes(key.verify_key)).decode()


class Signature(NamedTuple):
    """A record's claim to an author. The default is no claim."""

    topic: str = ""
    value: bytes = b""
    header: bytes | None = None
    verdicts: Mapping[str, bool] | None = None  # for some keys, already found: whether each signed

    def signer(self, keys: Iterable[str], author: str) -> str:
        """The one of `author`'s keys that signed. Raises `Rejected` if none did."""
        if not self.header:
            raise Rejected(Reason("unsigned", f"{author} must sign this, in the `{HEADER}` header"))
        for key in keys:
            if self.is_by(key):
                return key
        raise Rejected(Reason("bad_signature", f"not signed by a current key of {author}"))

    def is_by(self, key: str) -> bool:
        if self.verdicts and key in self.verdicts:
            return self.verdicts[key]
        signed = _signed_bytes(self.topic, self.value)
        try:
            _verify_key(key).verify(signed, base64.b64decode(self.header or b""))
        except (CryptoError, ValueError):
            return False
        return True


@lru_cache(maxsize=1 << 14)
def _verify_key(key: str) -> VerifyKey:
    return VerifyKey(base64.b64decode(key))
