"""Evaluates C++ types: an element type becomes its ONNX name, a type list a tuple of names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice

from opgap.cpp.preprocessor import Unit
from opgap.cpp.syntax import Group, Items, split, words_in
from opgap.registry.checkout import conventions
from opgap.registry.checkout.symbols import Symbols, UnresolvedError

TypeList = tuple[str, ...]


@dataclass(frozen=True)
class TypeValue:
    """A template argument, or a value such as `float{}` that is passed for its type."""

    names: TypeList


def _concatenate(lists: list[TypeList]) -> TypeList:
    return tuple(name for names in lists for name in names)


# An element type is a list of one, so making a list and appending to one are the same thing.
_TEMPLATES: dict[str, Callable[[list[TypeList]], TypeList]] = {
    **dict.fromkeys(("TypeList", "mp_list", "mp_push_back", "mp_push_front", "mp_append"), _concatenate),
    **dict.fromkeys(("mp_set_union", "mp_set_push_back", "mp_unique"), _concatenate),
    "mp_set_intersection": lambda lists: tuple(name for name in lists[0] if all(name in other for other in lists)),
    "mp_set_difference": lambda lists: tuple(name for name in lists[0] if name not in _concatenate(lists[1:])),
    "mp_remove": lambda lists: tuple(name for name in lists[0] if name not in _concatenate(lists[1:])),
    "map": lambda lists: (f"map({', '.join(_concatenate(lists))})",),
    "vector": lambda lists: (f"seq({', '.join(_concatenate(lists))})",),
}


_TYPE_FUNCTIONS = {
    "GetType": "{}",
    "GetTensorType": "tensor({})",
    "GetSparseTensorType": "sparse_tensor({})",
    "GetSequenceTensorType": "seq(tensor({}))",
    "BuildKernelDefConstraints": "tensor({})",
    "BuildKernelDefConstraintsFromTypeList": "tensor({})",
    "BuildKernelDefSparseConstraints": "sparse_tensor({})",
    "BuildKernelDefSparseConstraintsFromTypeList": "sparse_tensor({})",
    "GetTensorTypesFromTypeList": "tensor({})",
    "GetSequenceTensorTypesFromTypeList": "seq(tensor({}))",
    "GetOptionalTensorTypesFromTypeList": "optional(tensor({}))",
    "GetOptionalSequenceTensorTypesFromTypeList": "optional(seq(tensor({})))",
}
_OPTIONAL_OF = {"Tensor": "optional(tensor({}))", "TensorSeq": "optional(seq(tensor({})))"}


def type_function(name: str, template: list[Items], evaluate: Callable[[Items], TypeList]) -> frozenset[str] | None:
    """The ONNX types that a function such as `GetTensorType<float>` gives, or None if `name` is no such function."""
    pattern = _TYPE_FUNCTIONS.get(name)
    if name == "GetOptionalType" and template:
        pattern, template = _OPTIONAL_OF.get(str(template[0][-1])), template[1:]
    if pattern is None:
        return None
    return frozenset(pattern.format(element) for argument in template for element in evaluate(argument))


def qualified_name(items: Items) -> tuple[str, str, Items]:
    """Splits `a::b::c rest` into the qualifier `b`, the name `c`, and the rest."""
    index = int(items[:1] == ("::",))
    names = [""]
    while isinstance(word := items[index] if index < len(items) else None, str) and word.isidentifier():
        names.append(word)
        if items[index + 1 : index + 2] != ("::",):
            return names[-2], word, items[index + 1 :]
        index += 2
    raise unresolved(items)


def unresolved(items: Items) -> UnresolvedError:
    return UnresolvedError(f"cannot evaluate `{' '.join(islice(words_in(items), 40))[:80]}`")


def evaluate_type(items: Items, symbols: Symbols, unit: Unit, local: Mapping[str, object]) -> TypeList:
    symbols.spend()
    qualifier, name, rest = qualified_name(items[1:] if items[:1] == ("typename",) else items)
    match rest:
        case () if isinstance(bound := local.get(name), TypeValue):
            return bound.names
        case () if element := conventions.element_type(name):
            return (element,)
        case () if name not in local and (alias := symbols.find(unit, qualifier, name)).body:
            return evaluate_type(alias.body, symbols, alias.unit, {})
        case (Group("<", arguments),) if name in _TEMPLATES:
            lists = [evaluate_type(part, symbols, unit, local) for part in split(arguments)]
            symbols.spend(sum(map(len, _concatenate(lists))))
            return _TEMPLATES[name](lists or [()])
        case (Group("(", arguments),) if name == "decltype":
            return evaluate_type(arguments, symbols, unit, local)
        case (Group("(", arguments),) if use := conventions.TYPE_CONTROL.fullmatch(name):
            scope, types = symbols.default_types(unit, use, arguments)
            return evaluate_type(types, symbols, scope, {})
    raise unresolved(items)
