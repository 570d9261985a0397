"""Finds code that would build for a new type, or might, and whose result only a person can judge."""

import re
from collections.abc import Iterator
from itertools import pairwise

from opgap.audit.siblings.dispatch import Dispatch
from opgap.audit.siblings.findings import INDEX_TYPES, Obstacle, Pair, types_in
from opgap.cpp.expanded import Excerpt

CALLS_LIBRARY = "the kernel calls"
_LIBRARY_CALL = re.compile(r"(?:Get)?([Cc]udnn|[Cc]ublas|[Cc]ufft|[Cc]usparse|Mlas)[A-Z]\w+")
_LIBRARIES = {"cudnn": "cuDNN", "cublas": "cuBLAS", "cufft": "cuFFT", "cusparse": "cuSPARSE", "mlas": "MLAS"}
_FEW_TYPES = re.compile(r"atomic[A-Z]\w+|__shfl\w+|GetAttr\w*")
_FLOAT_FUNCTION = re.compile(r"_*(?:exp|log|log1p|pow|r?sqrt|sin|cos|tanh|erf|floor|ceil|rint|round|fabs|fmax|fmin)f")
_PARAMETER = re.compile(r"(?:Cuda|In|Out|Input|Output)?T\d?")
_VECTOR = re.compile(rf"vector < {_PARAMETER.pattern} > \w+")
_FAILURES = {"ORT_THROW", "ORT_NOT_IMPLEMENTED", "ORT_MAKE_STATUS"}
_ABOUT_OTHER_VALUES = re.compile(r"GetAttr|static_cast|narrow")
_ACCESSORS = {"Data", "MutableData", "DataAsSpan", "MutableDataAsSpan"}


def doubts_in(dispatch: Dispatch, typed: Pair | None, is_written: bool) -> Iterator[Obstacle]:
    """`typed` is None unless the element type is a template argument of the code, or `is_written` in it."""
    code = dispatch.code
    found = list(_in_typed_code(code, typed, is_written) if typed else _fixed_accesses(dispatch))
    if typed and not is_written and len(dispatch.served) == 1:
        found += _fixed_arguments(code, typed)
    for region, own in dispatch.regions:
        found += _in_typed_code(region, own, is_written=True)
    return (Obstacle(code.file.span(index), text, is_doubt=True) for index, text in found)


def _fixed_accesses(dispatch: Dispatch) -> Iterator[tuple[int, str]]:
    code, pair = dispatch.code, dispatch.pair
    if pair.sibling.name not in INDEX_TYPES and not dispatch.regions and not dispatch.has_list:
        for index, name in types_in(code).items():
            if name == pair.sibling.name and code.file.word(index - 2) in _ACCESSORS:
                yield index, f"the code reads a tensor as {name}, whatever its type is"


def _fixed_arguments(code: Excerpt, pair: Pair) -> Iterator[tuple[int, str]]:
    """A template that has only ever had one type may name that type where it means its parameter."""
    file = code.file
    for index, name in types_in(code).items():
        is_argument = file.word(index - 1) == "<" and not _ABOUT_OTHER_VALUES.match(file.word(index - 2))
        if name == pair.sibling.name and name not in INDEX_TYPES and is_argument:
            yield index, f"the template names {name}, the one type that it has had"


def _in_typed_code(code: Excerpt, pair: Pair, is_written: bool) -> Iterator[tuple[int, str]]:
    file, (sibling, new) = code.file, pair
    named = types_in(code)
    is_narrow = new.is_float and new.bits < 32
    variables = {file.word(index + 1) for index in code.positions if _PARAMETER.fullmatch(file.words[index])}
    for index in code.positions:
        word, is_called = file.words[index], file.word(index + 1) in ("(", "<", "::")
        if is_called and (library := _LIBRARY_CALL.fullmatch(word)):
            yield index, f"{CALLS_LIBRARY} {_LIBRARIES[library[1].lower()]}, which may not take {new.name}"
        elif is_called and _FEW_TYPES.fullmatch(word) and not _has_fixed_type(code, index):
            yield index, f"`{word}` exists for a few types only"
        elif is_called and new.name == "double" and _FLOAT_FUNCTION.fullmatch(word):
            yield index, f"`{word}` would compute double in float"
        elif new.name == "double" and word == "float" and file.word(index + 2) == "=":
            yield index, f"`{file.word(index + 1)}` is a float, and would lose the precision of double"
        elif named.get(index) == new.name and _is_refused(code, index):
            yield index, f"the code seems to refuse {new.name}"
        elif is_narrow and "Eigen" in word:
            yield index, f"the kernel uses Eigen, which does not know {new.cpp}"
        elif new.kind == "bool" and word == "vector" and _VECTOR.fullmatch(" ".join(file.words[index : index + 5])):
            yield index, "a `std::vector` of bool is no array"
        elif is_narrow and word in variables and file.words[index + 1 : index + 3] in (["+", "="], ["*", "="]):
            if word.isidentifier() and file.word(index - 1) != "*":
                yield index, f"`{word}` would accumulate in {new.name}, and round at every step"
        elif named.get(index) == sibling.name and not is_written and new.name not in named.values():
            is_compared = any(one.startswith("is_same") for one in file.words[index - 4 : index])
            if (is_compared and sibling.is_float == new.is_float) or (is_narrow and sibling.bits == new.bits):
                yield index, f"the code treats {sibling.name} in a way of its own, which {new.name} may or may not need"


def _is_refused(code: Excerpt, index: int) -> bool:
    """Tell whether the code that a test or a specialization has for a type starts by failing."""
    file = code.file
    is_chosen = file.word(index - 1) == "<" and file.word(index + 2) == "::" and file.word(code.start) == "template"
    is_tested = any(word.startswith("is_same") for word in file.words[index - 4 : index])
    body = next((one for one in range(index, min(index + 25, code.stop)) if file.words[one] == "{"), None)
    return (is_chosen or is_tested) and body is not None and not _FAILURES.isdisjoint(file.words[body : body + 3])


def _has_fixed_type(code: Excerpt, call: int) -> bool:
    """An attribute has a fixed type if the call names it, or reads it into no variable of the element type."""
    file = code.file
    if arguments := file.template_arguments(call + 1):
        return not any(_PARAMETER.fullmatch(word) for argument in arguments for word in argument.words)
    variables = {after for word, after in pairwise(file.words) if _PARAMETER.fullmatch(word) and after.isidentifier()}
    return file.words[call].startswith("GetAttr") and variables.isdisjoint(file.words[call : file.closer(call + 1)])
