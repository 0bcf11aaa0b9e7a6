"""Rename classes, functions and instance attributes in pickles, without loading them.

The opcodes are interpreted on a stack of placeholders, to find which strings are attribute names of
which class. A pickle stores each string once and refers to it through its memo, so one string can
be both an attribute name and a key of the user's dict. Therefore no string is edited: the rewritten
pickle pops the old string and pushes the new one, which also keeps every memo index valid.
"""

import io
import pickle
import pickletools
import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

STRING_OPCODES = {"SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8", "UNICODE"}
MEMO_READ_OPCODES = {"BINGET", "LONG_BINGET", "GET"}
MEMO_WRITE_OPCODES = {"BINPUT", "LONG_BINPUT", "PUT"}


class PickleFormatError(ValueError):
    """The data are not a well-formed sequence of pickles."""


@dataclass(frozen=True)
class Migration:
    """The new location of a class or function, and the new names of its fields."""

    module: str
    name: str
    fields: Mapping[str, str] = field(default_factory=dict)  # every field: old name to new name
    dropped_attributes: tuple[str, ...] = ()


type MigrationLookup = Callable[[str, str], Migration | None]


class _Opcode(NamedTuple):
    info: pickletools.OpcodeInfo
    argument: object
    start: int  # byte offsets
    end: int


class _Global(NamedTuple):
    """The placeholder of a class or function."""

    migration: Migration | None


class _Instance(NamedTuple):
    """The placeholder of an instance of a migrated class."""

    migration: Migration


@dataclass
class _Dict:
    """The placeholder of a dict."""

    items: list[tuple[_StackEntry, _StackEntry]] = field(default_factory=list)


type _Placeholder = str | _Global | _Instance | _Dict | None  # None for any other object


@dataclass(slots=True)
class _StackEntry:
    placeholder: _Placeholder
    end: int = 0  # the last byte offset at which this entry is on top of the stack


def _iter_opcodes(data: bytes) -> Iterator[_Opcode]:
    """Yield the opcodes of all pickles in ``data``."""
    if not data:
        raise PickleFormatError("the file is empty")
    stream = io.BytesIO(data)
    while (start := stream.tell()) < len(data):
        if not data.startswith(pickle.PROTO, start):
            raise PickleFormatError(f"no protocol header at byte {start}")
        try:
            for info, argument, _ in pickletools.genops(stream):
                end = stream.tell()
                yield _Opcode(info, argument, start, end)
                start = end
        except (ValueError, OverflowError) as error:
            raise PickleFormatError(f"it is truncated or corrupt at byte {start}") from error


def _encode_string(text: str) -> bytes:
    encoded = text.encode()
    return pickle.BINUNICODE + struct.pack("<I", len(encoded)) + encoded


def _encode_global(migration: Migration) -> bytes:
    return pickle.GLOBAL + f"{migration.module}\n{migration.name}\n".encode()


class _Rewriter:
    """Interprets opcodes on placeholders, and collects the edits that migrate them."""

    def __init__(self, find_migration: MigrationLookup, *, shares_memo: bool) -> None:
        self._find_migration = find_migration
        self._shares_memo = shares_memo
        self._stack: list[_StackEntry] = []
        self._outer_stacks: list[list[_StackEntry]] = []  # one for each open MARK
        self._memo: dict[object, _Placeholder] = {}
        self._frame_ranges: list[tuple[int, int]] = []
        self._edits: dict[tuple[int, int], bytes] = {}  # by the byte range that each replaces

    def rewrite(self, data: bytes) -> bytes:
        """Return ``data`` with every migration applied."""
        for opcode in _iter_opcodes(data):
            try:
                self._interpret(opcode)
            except (LookupError, TypeError) as error:
                message = f"invalid operands for {opcode.info.name} at byte {opcode.start}"
                raise PickleFormatError(message) from error
            if self._stack:
                self._stack[-1].end = opcode.end
        if not self._edits:
            return data
        # A frame header holds a byte count, which the edits invalidate. Frames are optional.
        edits = self._edits | dict.fromkeys(self._frame_ranges, b"")
        view = memoryview(data)
        chunks: list[bytes | memoryview] = []
        position = 0
        for (start, end), replacement in sorted(edits.items()):
            chunks += [view[position:start], replacement]
            position = end
        return b"".join([*chunks, view[position:]])

    def _push(self, placeholder: _Placeholder) -> None:
        self._stack.append(_StackEntry(placeholder))

    def _pop_to_mark(self) -> list[_StackEntry]:
        entries = self._stack
        self._stack = self._outer_stacks.pop()
        return entries

    def _pop_operands(self, info: pickletools.OpcodeInfo) -> list[_StackEntry]:
        """Pop the entries that an opcode reads, and return them in stack order."""
        count = len(info.stack_before)
        marked_entries = []
        if pickletools.markobject in info.stack_before:
            count = info.stack_before.index(pickletools.markobject)
            marked_entries = self._pop_to_mark()
        entries = [self._stack.pop() for _ in range(count)]
        return entries[::-1] + marked_entries

    def _interpret(self, opcode: _Opcode) -> None:
        match opcode.info.name:
            case "FRAME":
                self._frame_ranges.append((opcode.start, opcode.end))
            case "MARK":
                self._outer_stacks.append(self._stack)
                self._stack = []
            case "POP" if not self._stack:
                self._pop_to_mark()
            case "STOP":
                self._stack.pop()
                if not self._shares_memo:
                    self._memo.clear()
            case "MEMOIZE":
                self._memo[len(self._memo)] = self._stack[-1].placeholder
            case name if name in MEMO_WRITE_OPCODES:
                self._memo[opcode.argument] = self._stack[-1].placeholder
            case name if name in MEMO_READ_OPCODES:
                self._push(self._memo[opcode.argument])
            case _:
                placeholder = self._build_placeholder(opcode, self._pop_operands(opcode.info))
                for _ in opcode.info.stack_after:
                    self._push(placeholder)

    def _build_placeholder(self, opcode: _Opcode, operands: list[_StackEntry]) -> _Placeholder:
        """Return the placeholder of the object that ``opcode`` pushes."""
        match opcode.info.name, [operand.placeholder for operand in operands[:2]]:
            case name, _ if name in STRING_OPCODES:
                return str(opcode.argument)
            case "GLOBAL", _:
                module_name, _, name = str(opcode.argument).partition(" ")
                return self._migrate_global(opcode, module_name, name)
            case "STACK_GLOBAL", [str(module_name), str(name)]:
                return self._migrate_global(opcode, module_name, name)
            case "NEWOBJ", [_Global(Migration() as migration), _]:
                return _Instance(migration)
            case ("STACK_GLOBAL", _) | ("NEWOBJ" | "REDUCE", [str() | _Dict(), _]):
                raise TypeError("an operand has the wrong type")
            case "EMPTY_DICT", _:
                return _Dict()
            case "SETITEM" | "SETITEMS", [_Dict() as dictionary, *_]:
                dictionary.items += zip(operands[1::2], operands[2::2], strict=False)
                return dictionary
            case "BUILD", [_Instance(migration) as instance, _Dict() as state]:
                self._migrate_state(state, migration)
                return instance
        return None

    def _migrate_global(self, opcode: _Opcode, module_name: str, name: str) -> _Global:
        migration = self._find_migration(module_name, name)
        if migration is not None:
            discard_operands = pickle.POP * len(opcode.info.stack_before)
            self._edits[opcode.start, opcode.end] = discard_operands + _encode_global(migration)
        return _Global(migration)

    def _migrate_state(self, state: _Dict, migration: Migration) -> None:
        """Rename and drop the items of an instance's ``__dict__``."""
        for key, value in state.items:
            old_name = key.placeholder
            if not isinstance(old_name, str):
                continue
            new_name = migration.fields.get(old_name, old_name)
            if old_name in migration.dropped_attributes:
                # The value is still built, because later objects may refer to its memo entries.
                self._edits[value.end, value.end] = pickle.POP * 2
            elif new_name != old_name:
                self._edits[key.end, key.end] = pickle.POP + _encode_string(new_name)


def rewrite_pickles(data: bytes, find_migration: MigrationLookup) -> bytes:
    """Apply ``find_migration(module, name)`` to each class and function in the pickles ``data``.

    Raises:
        PickleFormatError: If ``data`` is not one or more pickles of protocol 2 or later.
    """
    try:
        return _Rewriter(find_migration, shares_memo=False).rewrite(data)
    except PickleFormatError:
        # Repeated `dump` calls on one `Pickler` share its memo, and the file does not record that.
        return _Rewriter(find_migration, shares_memo=True).rewrite(data)
