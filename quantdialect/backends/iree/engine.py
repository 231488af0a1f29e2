"""The IREE engine: a compiled function, called on NumPy's own memory."""

import ctypes
import json
import os
import re
import threading
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from quantdialect.backends.iree.tool import import_iree
from quantdialect.support.arrays import Array, DType
from quantdialect.support.diagnostics import QuantError, printable, shorten

ENTRY = "main"
SMALL_ENTRY = "main_into"
"""Takes buffers for its results after its arguments. Only some modules have it."""
DESCRIPTION = "quantdialect"
"""The key under which the entry's reflection data holds what its compiler had to say."""
THREADS = "quantdialect.threads"
"""The key for how many threads it uses by default, if not one for each core."""

# IREE reports a failed assertion inside a longer message of its own.
_FAILURE = re.compile(r"<<(.*)>>")
_IREE_ERRORS = (RuntimeError, ValueError, IndexError, NotImplementedError)
_NO_BYTES = np.zeros(1, np.uint8)
_opening = threading.Lock()
_devices: dict[tuple[str, int | None], Any] = {}
"""They live as long as the process, since results keep their buffers."""
_inherited: set[str] = set()
"""The kinds of device that were open in the process from which this one was forked."""


def marked_failure(error: QuantError) -> str:
    """The message for an assertion that is to fail with `error`."""
    return f"<<{printable(str(error))}>>"


class IreeModule:
    def __init__(self, bytecode: bytes):
        try:
            self.module = import_iree("runtime").VmModule.copy_buffer(_instance(), bytecode)
        except _IREE_ERRORS as error:
            raise QuantError(f"IREE cannot load this module: {_cause(error)}") from None
        self.entry = self.module.lookup_function(ENTRY)
        self.description: str | None = self.entry and self.entry.reflection.get(DESCRIPTION)
        self.small_entry = self.module.lookup_function(SMALL_ENTRY)


class IreeFunction:
    def __init__(
        self,
        module: IreeModule,
        argument_dtypes: Sequence[DType],
        result_dtypes: Sequence[DType],
        device: str = "cpu",
        threads: int | None = None,
    ):
        self._runtime = runtime = import_iree("runtime")
        if threads is None and THREADS in module.entry.reflection:
            threads = int(module.entry.reflection[THREADS])
        self._choice, self._shares_memory = (device, threads), device == "cpu"
        self._usage = int(runtime.BufferUsage.DEFAULT)
        self._memory = int(runtime.MemoryType.DEVICE_LOCAL)
        if self._shares_memory:
            self._memory |= int(runtime.MemoryType.HOST_VISIBLE)
        self._module = module
        self._argument_dtypes, self._result_dtypes = argument_dtypes, result_dtypes
        self._device: Any = None
        self._attach()

    def _attach(self) -> None:
        """Loads the function on this process's device, which is a new one after a fork."""
        runtime, instance, device = self._runtime, _instance(), open_device(*self._choice)
        with _opening:
            if device is self._device:
                return
            try:
                hal = runtime.create_hal_module(instance, device)
                self._context = runtime.VmContext(instance, [hal, self._module.module])
            except _IREE_ERRORS as error:
                raise QuantError(f"IREE cannot load this function: {_cause(error)}") from None
            self._calling, self._allocator = threading.Lock(), device.allocator
            if self._module.small_entry:
                self._stage(json.loads(self._module.small_entry.reflection[DESCRIPTION]))
            self._device = device

    def _stage(self, shapes: Sequence[list[int]]) -> None:
        """Gives the small entry arrays of its own, which IREE then knows from call to call."""
        # The dtypes are the caller's, since the module holds narrow floats as integers.
        dtypes, count = [*self._argument_dtypes, *self._result_dtypes], len(self._argument_dtypes)
        arrays = [np.zeros(shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]
        self._inputs, self._outputs = arrays[:count], arrays[count:]
        buffers, results = (self._runtime.VmVariantList(len(arrays)) for _ in range(2))
        for array in self._inputs:
            buffers.push_ref(self._to_device(array))
        for array in self._outputs:
            buffers.push_ref(self._imported(array))
        self._run_staged = partial(self._context.invoke, self._module.small_entry, buffers, results)

    def call_small(self, arrays: Sequence[Array]) -> list[Array]:
        """Runs the small entry, on arrays of exactly its shapes. The results are new arrays."""
        if _inherited:
            self._attach()
        try:
            with self._calling:
                for number, staged in enumerate(self._inputs):
                    staged[...] = arrays[number]
                self._run_staged()
                return [*map(np.ndarray.copy, self._outputs)]
        except _IREE_ERRORS as error:
            raise _failure(error) from None

    def call_one(self, array: Any) -> Array | None:
        """The same for one array and one result, in fewer steps. Gives None for any other array."""
        staged = self._inputs[0]
        if _inherited or array.__class__ is not np.ndarray:
            return None
        if array.dtype is not staged.dtype or array.shape != staged.shape:
            return None
        try:
            with self._calling:
                staged[...] = array
                self._run_staged()
                return self._outputs[0].copy()
        except _IREE_ERRORS as error:
            raise _failure(error) from None

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        """Runs the function. A result may be an argument's own memory."""
        # IREE does not keep an array alive, so each copy is held here.
        given, arrays = arrays, [array if _is_dense(array) else array.copy() for array in arrays]
        try:
            views = self.invoke(self.upload(arrays))
            results = [
                self._to_host(views.get_as_object(number, self._runtime.HalBufferView), dtype)
                for number, dtype in enumerate(self._result_dtypes)
            ]
        except _IREE_ERRORS as error:
            raise _failure(error) from None
        for original, array in zip(given, arrays, strict=True):
            if array is not original:
                results = [r.copy() if np.may_share_memory(r, array) else r for r in results]
        return results

    def upload(self, arrays: Sequence[Array]) -> Any:
        """Makes IREE's buffers of arrays, which must be in C order and outlive them."""
        if _inherited:
            self._attach()
        arguments = self._runtime.VmVariantList(len(arrays))
        for array in arrays:
            arguments.push_ref(self._to_device(array))
        return arguments

    def invoke(self, arguments: Any) -> Any:
        """The kernels alone, from IREE's list of buffers to another."""
        results = self._runtime.VmVariantList(len(self._result_dtypes))
        # A context runs one call at a time.
        with self._calling:
            self._context.invoke(self._module.entry, arguments, results)
        return results

    def _to_device(self, array: Array) -> Any:
        if self._shares_memory:
            buffer = self._imported(array)
        else:
            buffer = self._allocator.allocate_buffer_copy(
                self._memory, self._usage, self._device, _bytes_of(array)
            )
        return self._runtime.HalBufferView(buffer, array.shape, _element_type(array.dtype))

    def _imported(self, array: Array) -> Any:
        return self._allocator.import_host_allocation(_bytes_of(array), self._memory, self._usage)

    def _to_host(self, view: Any, dtype: DType) -> Array:
        shape: list[int] = view.shape
        if 0 in shape:
            return np.empty(shape, dtype)
        mappable = view if self._shares_memory else self._staged(view)
        return mappable.map().asarray(shape, _raw(dtype.itemsize)).view(dtype)

    def _staged(self, view: Any) -> Any:
        """Copies a result to host memory, which `to_host` does in a way that Vulkan refuses."""
        runtime, source = self._runtime, view.get_buffer()
        memory = runtime.MemoryType.HOST_LOCAL | runtime.MemoryType.DEVICE_VISIBLE
        usage = runtime.BufferUsage.TRANSFER_TARGET | runtime.BufferUsage.MAPPING_SCOPED
        staging = self._allocator.allocate_buffer(int(memory), int(usage), source.byte_length())
        copied = self._device.create_semaphore(0)
        self._device.queue_copy(source, staging, [], [(copied, 1)])
        copied.wait(1)
        return staging


@cache
def _raw(size: int) -> DType:
    return np.dtype(f"u{size}")


@cache
def _element_type(dtype: DType) -> Any:
    kind = "BOOL" if dtype == np.bool_ else "FLOAT" if dtype.char in "efd" else "INT"
    return getattr(import_iree("runtime").HalElementType, f"{kind}_{dtype.itemsize * 8}")


def _is_dense(array: Array) -> bool:
    return array.flags.c_contiguous and array.flags.aligned


def _bytes_of(array: Array) -> Any:
    """A writable buffer, which IREE asks for although it only reads, without a copy."""
    if array.size == 0:
        return _NO_BYTES
    flat: Array = array.reshape(-1).view(np.uint8)
    if flat.flags.writeable:
        return flat
    alias: Any = (ctypes.c_uint8 * flat.size).from_address(flat.ctypes.data)
    return np.frombuffer(alias, np.uint8)


def _instance() -> Any:
    with _opening:
        return _the_instance()


@cache
def _the_instance() -> Any:
    return import_iree("runtime").VmInstance()


def open_device(device: str, threads: int | None) -> Any:
    # The number of threads reaches IREE through a global flag.
    with _opening:
        if (device, threads) not in _devices:
            _devices[device, threads] = _new_device(device, threads)
        return _devices[device, threads]


def _new_device(device: str, threads: int | None) -> Any:
    if device != "cpu" and device in _inherited:
        raise QuantError(
            f"a forked process cannot use the {device} device that its parent has opened; "
            "start it with multiprocessing's 'spawn' method"
        )
    binding = import_iree("runtime._binding")
    binding.disable_leak_checker()
    driver = device if device != "cpu" else "local-sync" if threads == 1 else "local-task"
    if driver == "local-task":
        binding.parse_flags(f"--task_topology_group_count={threads or 0}")
    # The cache saves mapping fresh pages for every result. It has a limit, since each new length
    # leaves buffers of another size in it. Vulkan cannot use its buffers.
    allocators = [] if device == "vulkan" else ["caching:*=*;512mib;64"]
    try:
        return binding.create_hal_driver(driver).create_default_device(allocators=allocators)
    except _IREE_ERRORS:
        raise QuantError(
            f"there is no {device} device on this machine, or no driver for it"
        ) from None


def _abandon_devices() -> None:
    """A forked process has none of their threads, so using or even closing one would hang."""
    global _opening
    _opening = threading.Lock()
    for (kind, _), device in _devices.items():
        _inherited.add(kind)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(device))
    _devices.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_devices)


def _failure(error: Exception) -> QuantError:
    failure = _FAILURE.search(str(error))
    return QuantError(failure[1] if failure else f"IREE cannot run this function: {_cause(error)}")


def _cause(error: Exception) -> str:
    line = str(error).partition("\n")[0]
    return printable(shorten(re.sub(r"^.*?\.cc?:\d+: ", "", line).rstrip("; "), 300))
