"""The hashes that name things."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(*parts: object) -> str:
    """A 128-bit name for JSON values, the same on every machine and in every version."""
    return sha256(_CANONICAL.encode(parts).encode())[:32]


def seal(fields: Mapping[str, Any]) -> bytes:
    """JSON that carries its own checksum, for the files that no manifest vouches for."""
    return json.dumps({**fields, "seal": digest(fields)}, indent=1, ensure_ascii=False).encode()


def unseal(data: bytes) -> dict[str, Any]:
    """Raises ValueError for anything that `seal` did not write."""
    fields = json.loads(data)
    if not isinstance(fields, dict) or fields.pop("seal", None) != digest(fields):
        raise ValueError("the seal is broken")
    return fields
