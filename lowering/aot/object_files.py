"""What an object file needs of the linker."""

import re

import llvmlite.binding as llvm

_RUNTIME_SYMBOL = re.compile(rb"(?<=\0)(?:__(?!aeabi_mem)\w+|sqrtf?)(?=\0)")
_STACK_PROBE = re.compile(rb"_{2,3}chkstk(?:_ms)?(?=\0)")
# Arm's build attributes are pairs of a tag and a value. LLVM writes tag 21 right after tag 20.
_FLOAT_EXCEPTIONS_TAG = re.compile(rb"(?<=\x14\x01)\x15[\x00\x01]")
_EITHER_FLOAT_ABI_TAG = bytes([28, 3])
_IN_FLASH = (b".text", b".ARM.exidx"), (b".rodata", b".srodata")


def _section(code: bytes, name: bytes) -> bytes:
    sections = llvm.ObjectFileRef.from_data(code).sections()
    return b"".join(section.data() for section in sections if section.name() == name)


def flash_bytes(code: bytes) -> tuple[int, int]:
    """Of the instructions of an ELF object, and of its read-only data."""
    sections = llvm.ObjectFileRef.from_data(code).sections()
    sizes = [(section.name() or b"", section.size()) for section in sections]
    text, data = (sum(size for name, size in sizes if name.startswith(kind)) for kind in _IN_FLASH)
    return text, data


def runtime_symbols(code: bytes) -> list[str]:
    """The functions of the C compiler's runtime that the object calls."""
    if code.startswith(b"\x7fELF"):
        names = _RUNTIME_SYMBOL.findall(_section(code, b".strtab"))
    else:
        names = _STACK_PROBE.findall(code)  # Windows probes any frame that exceeds a page.
    return sorted({name.decode() for name in names})


def for_either_float_abi(code: bytes) -> bytes:
    """An Arm object, marked to link with both soft-float and hard-float firmware.

    No generated function takes or returns a float, so the two conventions agree on all of them.
    LLVM cannot be told that, so the mark takes the place of one that no linker checks.
    """
    attributes = _section(code, b".ARM.attributes")
    if not attributes or any(name.startswith("sqrt") for name in runtime_symbols(code)):
        return code
    return code.replace(attributes, _FLOAT_EXCEPTIONS_TAG.sub(_EITHER_FLOAT_ABI_TAG, attributes))
