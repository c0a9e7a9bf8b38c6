"""The options of an operator. Each one that a file sets is read by a converter, or refused."""

from typing import Any

from qdialect.frontends.tflite.definitions import RELEASE
from qdialect.frontends.tflite.flatbuffer import Table
from qdialect.frontends.tflite.schema import OPTIONS, TABLES
from qdialect.ir.errors import Error


class Options:
    def __init__(self, name: str, operator: Table) -> None:
        """Decodes the options of an operator of this name."""
        kind = OPTIONS.get(name, "")
        fields = TABLES.get(kind, {})
        stored = (operator[union] for union in ("builtin_options", "builtin_options_2"))
        table = next((table for table in stored if table and table.kind == kind), None)
        # If the table is absent or of another kind, the runtimes use zeros, not the defaults.
        self._values = {key: field.zero for key, field in fields.items()}
        self._unread: list[str] = []
        self._are_newer = table is not None and table.has_unknown_fields
        if table is not None:
            for key, field in fields.items():
                self._values[key] = table.values(key) if field.is_vector else table[key]
            self._unread = [key for key in fields if self._values[key] != fields[key].default]

    def __getitem__(self, name: str) -> Any:
        """A number, the name of an enum's member, or a tuple of those."""
        self.ignore(name)
        return self._values[name]

    def get(self, name: str) -> Any:
        """For a converter of several operators: `None` if this one has no such option."""
        return self[name] if name in self._values else None

    def ignore(self, *names: str) -> None:
        """Says that these options cannot change the result."""
        self._unread = [name for name in self._unread if name not in names]

    def check_all_read(self) -> None:
        if self._are_newer:
            raise Error(f"has an option that is unknown to {RELEASE}")
        if self._unread:
            raise Error(f"the option {self._unread[0]} is not supported")
