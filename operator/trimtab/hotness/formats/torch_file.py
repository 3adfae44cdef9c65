"""Reads what `torch.save` wrote, without torch and without `pickle`.

The pickle's opcodes are walked by a small interpreter that builds only plain containers, numbers, text and `Tensor`
records. It imports nothing and calls nothing that the file names.
"""

import math
import pickletools
import warnings
import zipfile
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.common.errors import InputError
from trimtab.hotness.formats.archive import read_member
from trimtab.hotness.limits import MAX_UNPACKED_BYTES, check_claim

MAX_PICKLE_BYTES = 16 << 20
MAX_OPCODES = 4_000_000  # one byte of pickle can ask for a dict; a recorded pass takes about 60
MAX_AXES = 8

_STORAGES = {
    f"torch {name}Storage": code
    for name, code in {
        "Long": "i8", "Int": "i4", "Short": "i2", "Char": "i1", "Byte": "u1", "Bool": "u1",
        "Double": "f8", "Float": "f4", "Half": "f2", "BFloat16": "u2",
    }.items()
}  # fmt: skip
_TENSOR, _DICT = "torch._utils _rebuild_tensor_v2", "collections OrderedDict"
_LITERALS = {
    "BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "SHORT_BINUNICODE", "NONE",
}  # fmt: skip
_CONSTANTS = {"EMPTY_DICT": {}, "EMPTY_LIST": [], "EMPTY_TUPLE": (), "NEWFALSE": False, "NEWTRUE": True}
_OPERANDS = {
    "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2, "BINPERSID": 1, "REDUCE": 2, "STACK_GLOBAL": 2,
}  # fmt: skip
_MARKED = {"TUPLE", "APPENDS", "SETITEMS"}


@dataclass(frozen=True)
class Tensor:
    """Where a tensor's numbers lie in the archive."""

    storage_type: str
    key: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class TorchFile:
    """`content` is the saved object, with a `Tensor` in place of each tensor."""

    def __init__(self, archive: zipfile.ZipFile, source: object) -> None:
        self._archive, self._source = archive, source
        self._names = set(archive.namelist())
        pickle = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
        self._root = pickle.removesuffix("data.pkl")
        if archive.getinfo(pickle).file_size > MAX_PICKLE_BYTES:
            raise too_many_records(f"{MAX_PICKLE_BYTES >> 20} MiB of records besides its tensors", source)
        order = f"{self._root}byteorder"
        self._byte_order = ">" if order in self._names and read_member(archive, order) == b"big" else "<"
        self._storage: tuple[str, bytes] = ("", b"")
        self._budget = 2 * MAX_UNPACKED_BYTES  # a small pickle can name one large tensor any number of times
        self.content = _PickleInterpreter(source).run(read_member(archive, pickle))

    @staticmethod
    def recognises(archive: zipfile.ZipFile) -> bool:
        return any(name.endswith("/data.pkl") for name in archive.namelist())

    def array(self, tensor: object, name: str) -> NDArray[Any]:
        if not isinstance(tensor, Tensor) or f"{self._root}data/{tensor.key}" not in self._names:
            raise InputError(f"{self._source} has no tensor for {name}; save it again with torch.save.")
        dtype = np.dtype(self._byte_order + _STORAGES[tensor.storage_type])
        storage = self._read_storage(f"{self._root}data/{tensor.key}")
        check_claim(tensor.shape, dtype.itemsize, len(storage), self._source)
        self._spend(math.prod(tensor.shape) * dtype.itemsize)
        strides = [stride * dtype.itemsize for stride in tensor.strides]
        # NumPy checks that the view stays inside the buffer.
        values = np.ndarray(tensor.shape, dtype, storage, tensor.offset * dtype.itemsize, strides)
        return (values.astype(np.uint32) << 16).view(np.float32) if "BFloat16" in tensor.storage_type else values

    def _read_storage(self, name: str) -> bytes:
        if self._storage[0] != name:
            self._spend(self._archive.getinfo(name).file_size)
            self._storage = name, read_member(self._archive, name)
        return self._storage[1]

    def _spend(self, size: int) -> None:
        self._budget -= size
        if self._budget < 0:
            raise InputError(f"{self._source} has over {MAX_UNPACKED_BYTES >> 20} MiB of tensors; record fewer passes.")


class _PickleInterpreter:
    def __init__(self, source: object) -> None:
        self.source = source
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, Any] = {}

    def run(self, pickle: bytes) -> Any:
        try:
            with warnings.catch_warnings(action="ignore"):  # about escapes in damaged text
                for done, (opcode, argument, _) in enumerate(pickletools.genops(pickle)):
                    if done == MAX_OPCODES:
                        raise too_many_records(f"{MAX_OPCODES:,} pickle opcodes", self.source)
                    self._step(opcode.name, argument)
            return self.stack.pop()
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(f"{self.source} has a damaged list of tensors; copy or save it again.") from error

    def _step(self, opcode: str, argument: Any) -> None:
        if opcode in _LITERALS:
            self.stack.append(argument)
        elif opcode in _CONSTANTS:
            self.stack.append(copy(_CONSTANTS[opcode]))
        elif opcode in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            self.memo[len(self.memo) if argument is None else argument] = self.stack[-1]
        elif opcode in ("BINGET", "LONG_BINGET"):
            self.stack.append(self.memo[argument])
        elif opcode == "MARK":
            self.marks.append(len(self.stack))
        elif opcode == "GLOBAL":
            self.stack.append(self._known(argument))
        elif opcode in _OPERANDS or opcode in _MARKED:
            start = self.marks.pop() if opcode in _MARKED else len(self.stack) - _OPERANDS[opcode]
            operands, self.stack[start:] = self.stack[start:], []
            self._combine(opcode, operands)
        elif opcode not in ("PROTO", "FRAME", "STOP"):
            raise self._refusal(f"the pickle opcode {opcode}")

    def _combine(self, opcode: str, operands: list[Any]) -> None:
        if opcode.startswith("TUPLE"):
            self.stack.append(tuple(operands))
        elif opcode.startswith("APPEND"):
            self.stack[-1].extend(operands)
        elif opcode.startswith("SETITEM"):
            pairs = zip(operands[::2], operands[1::2], strict=True)
            self.stack[-1].update((key, value) for key, value in pairs if isinstance(key, str))
        elif opcode == "STACK_GLOBAL":
            self.stack.append(self._known(" ".join(operands)))
        elif opcode == "BINPERSID":
            self.stack.append(operands[0])
        else:
            function, arguments = operands
            self.stack.append({} if function == _DICT else _tensor(*arguments[:4]))

    def _known(self, name: str) -> str:
        if name not in (_TENSOR, _DICT, *_STORAGES):
            raise self._refusal(repr(name.replace(" ", ".")[:80]))
        return name

    def _refusal(self, what: str) -> InputError:
        return InputError(
            f"{self.source} uses {what}, and code from a file is never run; "
            "save only CPU tensors, lists and dicts, as in torch.save(load.cpu(), path)."
        )


def too_many_records(limit: str, source: object) -> InputError:
    return InputError(f"{source} has over {limit}; record fewer passes, or use SGLang's recorder mode stat.")


def _tensor(storage: Any, offset: Any, shape: Any, strides: Any) -> Tensor:
    _, storage_type, key, _device, _size = storage
    if not (isinstance(key, str) and isinstance(storage_type, str) and storage_type in _STORAGES):
        raise ValueError("not a storage")
    if not len(shape) == len(strides) <= MAX_AXES:
        raise ValueError("not a shape")
    if not all(type(number) is int and 0 <= number < 2**56 for number in (offset, *shape, *strides)):
        raise ValueError("not a size")
    return Tensor(storage_type, key, offset, tuple(shape), tuple(strides))
