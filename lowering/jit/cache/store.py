"""A folder of byte strings by key. Whatever goes wrong with it is only a miss."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from qdialect.lowering.jit.loader import aligned_bytes

_SUFFIX = ".qdcode"
"""Eviction touches no other file, since the folder may be one that the user shares."""


@dataclass(frozen=True)
class Store:
    folder: Path
    most_bytes: int = 1 << 30

    def read(self, key: str) -> memoryview | None:
        """The entry is aligned as constants are, so that those can be used where they lie."""
        path = self.folder / (key + _SUFFIX)
        with suppress(OSError), path.open("rb") as file:
            checksum = file.read(hashlib.sha256().digest_size)
            data = aligned_bytes(max(os.fstat(file.fileno()).st_size - len(checksum), 0)).data
            if file.readinto(data) == len(data) and checksum == _checksum(key, data):
                with suppress(OSError):
                    os.utime(path)
                return data
        return None

    def write(self, entries: Mapping[str, bytes]) -> None:
        with suppress(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            for key, data in entries.items():
                if len(data) <= self.most_bytes:
                    self._write_one(key, data)
            self._evict()

    def _write_one(self, key: str, data: bytes) -> None:
        # A draft that a killed process leaves behind is evicted like any old entry.
        handle, draft = tempfile.mkstemp(_SUFFIX, dir=self.folder)
        try:
            with open(handle, "wb") as file:
                file.writelines([_checksum(key, data), data])
            os.replace(draft, self.folder / (key + _SUFFIX))
        finally:
            Path(draft).unlink(missing_ok=True)

    def _evict(self) -> None:
        entries = []
        for path in self.folder.glob("*" + _SUFFIX):
            # Another process may be evicting too.
            with suppress(OSError):
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        total = 0
        for _, size, path in sorted(entries, reverse=True):
            if (total := total + size) > self.most_bytes:
                path.unlink(missing_ok=True)


def _checksum(key: str, data: bytes | memoryview) -> bytes:
    """It covers the key, so that an entry under another's name is refused."""
    digest = hashlib.sha256(key.encode())
    digest.update(data)
    return digest.digest()


def user_store() -> Store | None:
    """The store that the environment asks for, if any."""
    if chosen := os.environ.get("QDIALECT_CACHE"):
        return None if chosen.lower() == "off" else Store(Path(os.path.expanduser(chosen)))
    usual = {"darwin": "~/Library/Caches", "win32": os.environ.get("LOCALAPPDATA", "")}
    for base in (os.environ.get("XDG_CACHE_HOME", ""), usual.get(sys.platform, "~/.cache")):
        # A relative one would load code from wherever the process happens to run.
        if (folder := Path(os.path.expanduser(base))).is_absolute():
            return Store(folder / "qdialect")
    return None
