"""A model file, compiled once for dynamic sizes, and for fixed ones where that will not do."""

import hashlib
import json
import mmap
import os
import tempfile
import threading
import weakref
from dataclasses import replace
from typing import IO, TYPE_CHECKING, NamedTuple

from xdsl.dialects.builtin import FunctionType, ModuleOp

from quantdialect.builder.shapes import Shape, element_of, is_static
from quantdialect.execution.bytecode import Compiled
from quantdialect.execution.engines import Engine, lowered
from quantdialect.execution.options import Options
from quantdialect.execution.signature import Signature
from quantdialect.frontends.formats import ModelFormat
from quantdialect.frontends.marks import NeedsStaticShapes, Shapes, checked_shapes, with_shapes
from quantdialect.support.cache import key_of
from quantdialect.support.diagnostics import QuantError, QuantWarning
from quantdialect.support.files import file_errors
from quantdialect.support.memory import give_back_memory
from quantdialect.support.placeholders import read_file
from quantdialect.support.runtime_registry import BUILT_IN

if TYPE_CHECKING:
    from quantdialect.execution.entry import Entry

# Each version has its own copy of the weights.
_MAX_VERSIONS, _MAX_BYTES = 64, 1 << 30
_LARGE_BYTES = 16 << 20


class _FileState(NamedTuple):
    inode: int
    size: int
    modified: int

    @staticmethod
    def of(path: str) -> "_FileState | None":
        if not os.path.exists(path):
            return None
        status = os.stat(path)
        return _FileState(status.st_ino, status.st_size, status.st_mtime_ns)


class Specializations:
    signature: Signature
    """If the model needs fixed sizes, it has only inputs."""
    needs_fixed_sizes: str | None = None
    """Why, if it does."""
    _fixes_first_sizes = False
    """The first call must wait for a compilation anyway, so it may as well be the faster one."""

    def __init__(self, path: str, format: ModelFormat, engine: Engine, options: Options):
        data = read_file(path)
        self._path = os.path.abspath(path)
        self._format = format
        self._engine, self._shapes = engine, checked_shapes(options.shapes)
        # Sizes go to the frontend, so the imported function has them already.
        self._options = replace(options, shapes=None)
        has_other_files = format.may_name_other_files(data)
        weight_files = format.weight_files(self._path) if has_other_files else []
        self._weight_files = {name: _FileState.of(name) for name in weight_files}
        size = len(data) + sum(state.size for state in self._weight_files.values() if state)
        # A Vulkan device is checked against the ops of the function, so those must be at hand.
        may_skip_import = not has_other_files and engine.device != "vulkan"
        self._cache = engine.cache if may_skip_import else None
        self._digest = hashlib.sha256(data).digest() if self._cache else b""
        self._capacity = min(max(_MAX_BYTES // (size + 1), 2), _MAX_VERSIONS)
        self._general: Compiled | None = None
        self._fixed: dict[tuple[Shape, ...], Compiled] = {}
        self._lock = threading.Lock()
        self._is_large = size > _LARGE_BYTES
        self._source: bytes | IO[bytes] = data
        del data
        self._start()
        self._tidy()

    @property
    def only(self) -> Compiled | None:
        """The one version that a model with static shapes has."""
        return self._general if self._is_static else None

    @property
    def _is_static(self) -> bool:
        return self.signature.is_static and not self.needs_fixed_sizes

    def for_shapes(self, shapes: tuple[Shape, ...]) -> Compiled:
        with self._lock:
            version = self._fixed.pop(shapes, None)
            if version is None and (general := self._general_for(shapes)):
                return general
            version = version or self._fixed_for(shapes)
            self._fixed[shapes] = version
            if len(self._fixed) > self._capacity:
                del self._fixed[next(iter(self._fixed))]
            return version

    def _start(self) -> None:
        """Finds the signature, and compiles the model unless its sizes would help."""
        if self._cache and (known := self._cache.get(self._key("signature", self._shapes))):
            signature, self._fixes_first_sizes = json.loads(known)
            self.signature = Signature.from_json(signature)
            if not self._fixes_first_sizes:
                self._general = self._compiled(self._shapes)
            self._let_go_of_data()
            return
        try:
            entry, is_repeatable = self._lowered(self._shapes)
        except NeedsStaticShapes as error:
            self.needs_fixed_sizes = error.message
            self.signature = _inputs_only(error, self._shapes)
            self._let_go_of_data()
            return
        self.signature = entry.signature
        self._fixes_first_sizes = self._engine.prefers_fixed_sizes(entry)
        self._let_go_of_data()
        if not self._fixes_first_sizes:
            self._general = self._finished(entry, self._shapes, is_repeatable)
        if self._cache and is_repeatable:
            known = json.dumps([self.signature.to_json(), self._fixes_first_sizes]).encode()
            self._cache.put(self._key("signature", self._shapes), known)

    def _general_for(self, shapes: tuple[Shape, ...]) -> Compiled | None:
        """The version for dynamic sizes, if it is the one to use."""
        is_empty = any(0 in shape for shape in shapes)
        is_early = self._fixes_first_sizes and not self._fixed and self._general is None
        if self.needs_fixed_sizes or (is_early and not is_empty):
            return None
        if self._general is None:
            self._general = self._compiled(self._shapes)
            self._tidy()
        try:
            if self._general.check_shapes:
                state = (array.shape for array in self.signature.initial_state)
                self._general.check_shapes((*shapes, *state))
        except QuantError:
            # A dynamic size never stretches, where a fixed size of 1 does.
            return None
        return self._general

    def _fixed_for(self, shapes: tuple[Shape, ...]) -> Compiled:
        named = checked_shapes(dict(zip(self.signature.input_names, shapes, strict=True)))
        version = self._compiled(named)
        self._tidy()
        return version

    def _compiled(self, shapes: Shapes) -> Compiled:
        if self._cache and (bytecode := self._cache.get(self._key("module", shapes))):
            return self._engine.loaded(bytecode)
        entry, is_repeatable = self._lowered(shapes)
        return self._finished(entry, shapes, is_repeatable)

    def _lowered(self, shapes: Shapes) -> tuple["Entry", bool]:
        """
        Imports and lowers the model, and says whether that may be skipped next time. It may not if
        it warns, or if a plug-in's code took part, which only the lowered IR vouches for.
        """
        warnings = QuantWarning.made
        options = self._options
        try:
            module = self._format.import_model(
                self._data(), self._path, options.runtime, shapes, options.function
            )
        finally:
            self._check_weight_files()
        is_ours = options.runtime in (None, *BUILT_IN)
        try:
            entry = lowered(module, options)
        except QuantError as error:
            # A runtime's kernel, such as an average, may be reproduced for fixed sizes alone.
            if options.runtime and (needs := _need_for_fixed_sizes(module, options, error)):
                raise needs from None
            raise
        return entry, is_ours and QuantWarning.made == warnings

    def _check_weight_files(self) -> None:
        """Refuses external weights that have changed, since they may be too large to copy."""
        for name, state in self._weight_files.items():
            if _FileState.of(name) != state:
                raise QuantError(
                    f"'{name}' has changed or gone since the model was loaded, and new sizes "
                    "need its weights again; load the model anew"
                )

    def _finished(self, entry: "Entry", shapes: Shapes, is_repeatable: bool) -> Compiled:
        self._tidy()
        if self._cache and is_repeatable:
            bytecode = self._engine.bytecode(entry, None)
            self._cache.put(self._key("module", shapes), bytecode)
            return self._engine.loaded(bytecode, entry)
        version = self._engine.compiled(entry)
        if version.signature.is_static or version.check_shapes:
            return version
        from quantdialect.execution.dry_run import shape_check

        return version._replace(check_shapes=shape_check(entry.module))

    def _key(self, kind: str, shapes: Shapes) -> str:
        text = repr((kind, self._format.name, self._options, sorted(shapes.items())))
        return key_of([self._digest, self._engine.target.identity, text.encode()])

    def _data(self) -> bytes:
        if isinstance(self._source, bytes):
            return self._source
        # Forked processes share the file's offset, which a map does not use.
        with mmap.mmap(self._source.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            return mapped[:]

    def _let_go_of_data(self) -> None:
        """The user's file may change or go before the next call, so a private copy is kept."""
        data, self._source = self._data(), b""
        if self._is_static:
            return
        with file_errors("write in", tempfile.gettempdir()):
            self._source = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._source.close)
            self._source.write(data)
            self._source.flush()

    def _tidy(self) -> None:
        if self._is_large:
            give_back_memory()


def _need_for_fixed_sizes(
    module: ModuleOp, options: Options, error: QuantError
) -> NeedsStaticShapes | None:
    from quantdialect.execution.entry import Entry

    signature = Entry(module, options).signature
    inputs = dict(zip(signature.input_names, signature.type.inputs, strict=True))
    if all(map(is_static, inputs.values())):
        return None
    signs = zip(inputs, signature.input_signs, strict=True)
    return NeedsStaticShapes(error.message, inputs, [name for name, sign in signs if sign is False])


def _inputs_only(error: NeedsStaticShapes, shapes: Shapes) -> Signature:
    from quantdialect.dialect.casts import storage_of
    from quantdialect.dialect.types import StoredType

    inputs = with_shapes(error.inputs, shapes)
    types = [storage_of(t) if isinstance(element_of(t), StoredType) else t for t in inputs.values()]
    signs = [name not in error.unsigned for name in inputs]
    return Signature("main", FunctionType.from_lists(types, []), [*inputs], [], [], signs)
