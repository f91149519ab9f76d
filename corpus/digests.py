"""The hashes that name things."""

import hashlib
import json


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(*parts: object) -> str:
    """A 128-bit name for JSON values, the same on every machine and in every version."""
    return sha256(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode())[:32]
