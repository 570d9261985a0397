"""A file's declarations are found through its macros."""

from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from opgap.audit.siblings.dispatch import Dispatch
from opgap.audit.siblings.doubts import doubts_in
from opgap.audit.siblings.findings import Pair
from opgap.cpp.entities import Form, entities
from opgap.cpp.expanded import expand_file
from opgap.cpp.preprocessor import Preprocessor
from opgap.cpp.source import SourceError
from opgap.registry import dtypes
from opgap.tree import Tree

WORDS = """template < > ( ) { } ; : :: , = struct class namespace typedef using operator case sizeof if else || && !
    T Name float int64_t IsDataType TypeList TensorProto_DataType_FLOAT GetAttr ONE_MACRO TWICE break"""


def read(folder, text):
    tree = Tree(folder, {"a.cu": f"#define TWICE(T) template void Run<T>(T*); template void Go(T*);\n{text}"})
    return entities(expand_file(Preprocessor(tree, (), {}, lambda name: False, "-"), "a.cu", lambda macro: True))


def test_each_form_has_its_name_and_its_owner(tmp_path):
    found = read(
        tmp_path,
        """namespace a {
        template <typename T> struct Box final : Base<T> { Box() : x_{1}, y_{2} {} T x_; };
        template <> Status Box<half>::Compute(int n) const { return n < 2; }
        template <typename T> __global__ void __launch_bounds__(256) Kernel(T* x);
        #if 0
        void Skipped();
        #endif
        TWICE(float)
        }""",
    )
    assert [(one.owner, one.name, one.form) for one in found] == [
        ("", "Box", Form.TEMPLATE),
        ("Box", "Compute", Form.SPECIALIZATION),
        ("", "Kernel", Form.TEMPLATE),
        ("", "Run", Form.INSTANTIATION),
        ("", "Go", Form.INSTANTIATION),
    ]
    assert [one.name for one in found[0].members] == ["Box", "x_"]
    assert found[3].whole.span == found[4].whole.span


def test_any_text_is_read_or_refused_with_its_place(tmp_path):
    pair = Pair(dtypes.BY_NAME["float"], dtypes.BY_NAME["int8"])

    @given(st.lists(st.sampled_from(WORDS.split()), max_size=40))
    def check(words):
        with suppress(SourceError):
            for entity in read(tmp_path, " ".join(words)):
                dispatch = Dispatch(entity.code, pair, {"float"})
                assert all(one.span for one in doubts_in(dispatch, pair, is_written=False))
                assert all(set(copy.positions) <= set(copy.excerpt.positions) for copy in dispatch.copies)

    check()
