"""Hashing files."""

import hashlib
from pathlib import Path


def digest_of(*files: Path, start: bytes = b'') -> str:
    """Give the SHA-256 of `start` followed by these files, without holding them in memory."""
    digest = hashlib.sha256(start)
    for path in files:
        with path.open('rb') as file:
            while block := file.read(2**20):
                digest.update(block)
    return digest.hexdigest()
