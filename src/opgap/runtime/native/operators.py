"""Makes the custom operators, and adds them to a `SessionOptions`."""

import ctypes
import threading
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_size_t, c_uint64, c_void_p
from functools import cache
from typing import Any

from opgap.errors import OpgapError
from opgap.kernels.operators import default_types
from opgap.kernels.registrations import registrations
from opgap.kernels.selection import resolve
from opgap.registry import dtypes
from opgap.registry.model import major_and_minor
from opgap.runtime import cuda
from opgap.runtime.native import c_api, nodes
from opgap.runtime.native.encoding import WORD_BYTES
from opgap.runtime.native.library import Library, imported_names
from opgap.runtime.native.signatures import ANCHOR_TYPE, Signature

MAKING_SESSION = threading.RLock()
"""A thread holds this while its claims are set, or while it has changed a `SessionOptions` for a moment."""

_DECOY_VERSION = 999
"""The runtime builds a schema from an operator's first entry. At this version, no node ever gets that schema."""


class _CSignature(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("name", "provider")),
        *((name, c_uint64) for name in ("number", "version", "is_view", "needs_claim", "input_count", "output_count")),
        *((name, POINTER(c_uint64)) for name in ("input_types", "input_is_on_host", "output_types")),
    )


@cache
def claimable() -> frozenset[Signature]:
    """The default domain is made once, so a kernel that `use_folder` adds later serves only detached nodes.

    So does one that lacks some types, as a claim would also take the nodes that an optimizer makes, such as a Gemm.
    """
    whole = (one for one in registrations() if one.types == default_types(resolve(one.op, one.since)[0]))
    return frozenset(Signature(kernel.op, kernel.since) for kernel in whole)


class Operators:
    """A process has one of these, which is never freed. Its methods need `MAKING_SESSION` to be held."""

    def __init__(self, ort: Any) -> None:
        self.created = 0
        """This many nodes have been given to the operators."""
        self.numbering = dtypes.BY_NUMBER
        """The runtime reads the types that an operator declares by these numbers."""
        self._library = Library()
        self._signatures: list[tuple[Signature, _CSignature]] = []
        self._claims: dict[Signature, c_void_p] = {}
        self._domains: dict[str, int] = {}
        self._added: weakref.WeakKeyDictionary[object, set[str]] = weakref.WeakKeyDictionary()
        self._api = c_api.Api(self._addresses(ort.SessionOptions())[1], major_and_minor(ort.__version__)[1])
        self._callbacks = {
            "describe_node": CFUNCTYPE(None, c_void_p, c_uint64, c_void_p)(self._describe_node),
            "plan_node": CFUNCTYPE(None, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t)(self._plan_node),
        }
        for name in imported_names():
            self._library.bind(name, self._function(name))
        self._library.exports.new_operator.restype = c_void_p
        self._library.exports.open_heap()
        # A session in a daemon thread may still call back while the interpreter frees its modules.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    @contextmanager
    def serving(self, options: Any, signatures: Collection[Signature]) -> Iterator[None]:
        """A session that this thread makes within the block gives these nodes to opgap's kernels."""
        added = self._added.setdefault(options, set())
        for signature in signatures:
            if signature.domain not in added:
                self._api.call("AddCustomOpDomain", self._addresses(options)[0], self._domain(signature))
                added.add(signature.domain)
        claimed = [self._claims[one] for one in signatures if not one.has_own_domain]
        try:
            for operator in claimed:
                self._library.exports.set_claim(operator, True)
            yield
        finally:
            for operator in claimed:
                self._library.exports.set_claim(operator, False)

    def _function(self, name: str) -> object:
        if name in self._callbacks:
            return self._callbacks[name]
        if name in c_api.POSITIONS:
            return self._api.address(name)
        return getattr(ctypes.pythonapi if name.startswith("Py") else cuda.driver(), name)

    def _addresses(self, options: Any) -> list[int]:
        """Returns the addresses of the `OrtSessionOptions` and of the `OrtApiBase`."""
        options.register_custom_ops_library(str(self._library.file))
        return list((c_void_p * 2).in_dll(self._library.exports, "last_registration"))

    def _domain(self, signature: Signature) -> int:
        if signature.domain not in self._domains:
            if signature.has_own_domain:
                members = [self._operator(signature, 1)]
            else:
                self._claims = {one: self._operator(one, one.version) for one in claimable()}
                by_name = {one.op: one for one in claimable()}
                members = [*(self._operator(one, _DECOY_VERSION) for one in by_name.values()), *self._claims.values()]
            domain = self._api.get(c_void_p, "CreateCustomOpDomain", signature.domain.encode())
            for member in members:
                self._api.call("CustomOpDomain_Add", domain, member)
            self._domains[signature.domain] = domain
        return self._domains[signature.domain]

    def _operator(self, signature: Signature, version: int) -> c_void_p:
        inputs, outputs = signature.types or ((), ())
        if signature.has_own_domain:
            inputs = (*inputs, ANCHOR_TYPE)
        declared = _CSignature(
            name=signature.op.encode(),
            provider=cuda.PROVIDER.encode(),
            number=len(self._signatures),
            version=version,
            is_view=resolve(signature.op, signature.version)[1].returns_view,
            needs_claim=not signature.has_own_domain,
            input_count=len(inputs),
            output_count=len(outputs),
            input_types=self._type_numbers(inputs),
            input_is_on_host=(c_uint64 * len(inputs))(*(n in signature.host_positions for n in range(len(inputs) - 1))),
            output_types=self._type_numbers(outputs),
        )
        self._signatures.append((signature, declared))
        return c_void_p(self._library.exports.new_operator(ctypes.byref(declared)))

    def _type_numbers(self, names: Collection[str | None]) -> "ctypes.Array[c_uint64]":
        """An omitted argument needs some type too."""
        numbers = {element.name: number for number, element in self.numbering.items()}
        return (c_uint64 * len(names))(*(numbers[name or "float"] for name in names))

    def _describe_node(self, reply: int, number: int, info: int) -> None:
        self.created += 1
        self._answer(reply, lambda: nodes.describe(self._api, self._signatures[number][0], info))

    def _plan_node(self, reply: int, description: int, description_words: int, key: int, key_words: int) -> None:
        given = ctypes.string_at(description, description_words * WORD_BYTES)
        self._answer(reply, lambda: nodes.plan(given, ctypes.string_at(key, key_words * WORD_BYTES)))

    def _answer(self, reply: int, work: Callable[[], bytes]) -> None:
        """No exception can pass through C, so it becomes the runtime's own error."""
        try:
            words = work()
        except BaseException as error:
            text = str(error) if isinstance(error, OpgapError) else repr(error)
            self._library.exports.reply_with_error(c_void_p(reply), f"opgap: {text}".encode(errors="replace"))
        else:
            self._library.exports.reply_with(c_void_p(reply), words, c_size_t(len(words) // WORD_BYTES))
