"""Patches of kernels that functions register, and of type lists, give the planned registry when they are compiled."""

import shutil

import pytest
from compiled import CHECKOUT, FIXTURES, comparable, compiled_registry
from trees import PROVIDERS, WEBGPU_TABLE, edit, tensors, with_functions

from opgap import api
from opgap.registry.checkout.conventions import KERNEL_TABLE_FILE
from opgap.rewrite.handover import hand_over

INT64 = {"enableInt64": "1"}
BINARY = "webgpu/math/binary.cc"


@pytest.fixture
def tree(checkout):
    return with_functions(checkout)


def register(tree, *ops, **more):
    return api.register(tree, ops, **{"provider": "webgpu", "accept_review": True, "tests": False, "opset": 27} | more)


def added_lines(patch):
    lines = patch.diff().decode().splitlines()
    return [line[1:].strip() for line in lines if line.startswith("+") and not line.startswith("+++")]


def require_compiles_as_read(tree):
    for options in ({}, INT64):
        read = api.registry(tree, providers=["webgpu"], options=options)
        assert (read.unresolved, comparable(read.kernels)) == ((), compiled_registry(tree, "webgpu", list(options)))


def types_of(tree, op, options=None):
    return api.registry(tree, providers=["webgpu"], options=options).of("webgpu", "ai.onnx", op)[-1].types


def test_every_style_is_extended_and_compiles(tree):
    patch = register(tree)
    assert patch.declined == ()
    assert {
        'RegisterBinary(kernel_registry, "Add", wide, {{7, 12}, {13, 13}, {14, std::nullopt}});',
        'RegisterBinary(kernel_registry, "Mul", wide, {{7, 12}, {13, 13}, {14, std::nullopt}});',
        "ORT_RETURN_IF_ERROR(kernel_registry.Register(CreateTileVersionedKernelInfo(6, 12, enable_int64)));",
        "ORT_RETURN_IF_ERROR(kernel_registry.Register(CreateTileKernelInfo(13, enable_int64)));",
        "template KernelCreateInfo CreateCastKernelInfo<24>(bool);",
        "kernel_registry.Register(CreateRangeKernelInfo<int64_t>(27, INT_MAX));",
    } <= set(added_lines(patch))
    patch.write()
    require_compiles_as_read(tree)
    for options in ({}, INT64):
        gaps = api.audit(tree, provider="webgpu", opset=27, options=options).gaps
        assert [gap.op for gap in gaps if gap.kind == "version"] == []
    assert register(tree).files == {}


def test_a_sibling_function_that_builds_another_kernel_is_not_used(tree):
    register(tree, "Reshape").write()
    kernels = api.registry(tree, providers=["webgpu"]).of("webgpu", "ai.onnx", "Reshape")
    memory = {kernel.versions: set(kernel.cpu_memory.inputs) for kernel in kernels}
    assert memory == {"5-22": set(), "23": {1}, "24": {1}, "25+": {1}}


def test_a_range_of_one_version_stays_open_where_the_function_cannot_cap_it(tree):
    assert register(tree, "Cast").changes[0].summary().startswith("Cast: 23+ becomes 23+, 24+, 25+")


SHARED = (
    'const std::initializer_list<Versions> both = {{7, 12}};\n  RegisterBinary(kernel_registry, "Sub", wide, both);\n'
)


def test_a_list_of_ranges_that_operators_share_is_extended_for_all_of_them_or_none(tree):
    edit(
        tree,
        BINARY,
        'RegisterBinary(kernel_registry, "Mul", wide, {{7, 12}});',
        SHARED + SHARED.split("\n")[1].replace("Sub", "Mul"),
    )
    (declined,) = register(tree, "Mul").declined
    assert "also that of Sub" in declined.reasons[0]
    assert added_lines(register(tree, "Mul", "Sub")) == [
        "const std::initializer_list<Versions> both = {{7, 12}, {13, 13}, {14, std::nullopt}};"
    ]


TILE = "ORT_RETURN_IF_ERROR(kernel_registry.Register(CreateTileKernelInfo(6, enable_int64)));"


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("Status status = kernel_registry.Register(CreateTileKernelInfo(6, enable_int64));", "written twice"),
        (f"if (false) {{}} else {TILE}", "written twice"),
        (TILE.replace("(6", "(5 + 1"), "not written as a number"),
    ],
)
def test_what_cannot_be_proven_is_declined_with_its_place_and_the_rest_goes_ahead(tree, statement, cause):
    edit(tree, WEBGPU_TABLE, TILE, statement)
    patch = register(tree, "Tile", "Add")
    (declined,) = patch.declined
    assert (patch.ops, cause in declined.reasons[0]) == (["Add"], True)
    assert statement in (tree / declined.span.file).read_text().splitlines()[declined.span.line - 1]


def test_a_patch_keeps_the_line_ends(tree, tmp_path):
    other = shutil.copytree(tree, tmp_path / "crlf")
    for file in (other / PROVIDERS / "webgpu").rglob("*.*"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    for more in ({}, {"types": ["int8", "int64"]}):
        plain, crlf = (register(root, **more).files for root in (tree, other))
        assert {path: file.after.replace("\n", "\r\n") for path, file in plain.items()} == {
            path: file.after for path, file in crlf.items()
        }


def test_types_go_to_the_named_operators_alone_and_compile(tree):
    before = api.registry(tree, providers=["webgpu"])
    ops = ["Abs", "Add", "Cast", "Pow", "Range", "Squeeze", "Tile"]
    patch = register(tree, *ops, types=["tensor(double)", "DOUBLE"])
    assert (patch.ops, patch.declined) == (ops, ())
    patch.write()
    require_compiles_as_read(tree)
    after = api.registry(tree, providers=["webgpu"])
    assert {row[1] for row in comparable(after.kernels) ^ comparable(before.kernels)} == set(ops)
    assert types_of(tree, "Add", INT64)["T"] == tensors("float float16 double int32 uint32 int64")
    assert "template class Range<double>;" in added_lines(patch)
    again = register(tree, *ops, types=["double"])
    assert (again.files, again.declined, "Add takes double already." in again.notes) == ({}, (), True)


@pytest.mark.parametrize(
    ("op", "types", "line"),
    [
        ("Tile", ["bool"], "const auto& types = OpTypes(enable_int64, /*with_bool=*/true);"),
        ("Squeeze", ["int32", "uint32"], '.TypeConstraint("T", WebGpuSupportedNumberTypes()),'),
        ("Cos", ["double"], '.TypeConstraint("T", BuildKernelDefConstraints<float, double, MLFloat16>()),'),
    ],
)
def test_a_list_that_the_provider_has_is_preferred_to_a_new_one(tree, op, types, line):
    assert set(added_lines(register(tree, op, types=types))) == {line}


def test_a_type_that_an_option_decides_about_goes_behind_that_option(tree):
    shutil.copytree(FIXTURES.parent / "rewrite/optests_fixtures", tree, dirs_exist_ok=True)
    (tree / "onnxruntime/test/util/include/default_providers.h").unlink()
    patch = register(tree, "Pow", "Add", types=["int64"], tests=True)
    assert "Add takes int64 already, with the provider option enableInt64=1." in patch.notes
    assert 'AddConfigEntry("ep.webgpuexecutionprovider.enableInt64", "1")' in patch.diff().decode()
    assert 'test.AddInput<int64_t>("x"' in patch.diff().decode()
    (proposal,) = hand_over(patch)
    assert (proposal.branch, proposal.title) == ("opgap/webgpu-pow-int64", "[WebGPU] Add int64 support to Pow")
    assert "int64 only with `enableInt64=1`" in proposal.description
    patch.write()
    assert ["tensor(int64)" in types_of(tree, "Pow", given)["T1"] for given in ({}, INT64)] == [False, True]


def test_a_macros_kernel_gets_a_kernel_beside_it_for_a_type_behind_an_option(tree):
    register(tree, "Squeeze", types=["int64", "int32"]).write()
    register(tree, "Squeeze", types=["uint32"]).write()
    register(tree, "Squeeze").write()
    require_compiles_as_read(tree)
    for options, more in (({}, ""), (INT64, " int64")):
        kernels = api.registry(tree, providers=["webgpu"], options=options).of("webgpu", "ai.onnx", "Squeeze")
        newest = [kernel.types["T"] for kernel in kernels if kernel.since == 25]
        assert frozenset().union(*newest) == tensors(f"float float16 int32 uint32{more}")


def test_the_rows_of_a_documented_provider_get_the_type(tree):
    rows = "|**Operator Domain:** *ai.onnx*||||\n|Cos|*in* input:**T**|7+|**T** = tensor(float), tensor(float16)|\n"
    head = "## Operators implemented by WebGpuExecutionProvider\n\n"
    head += "| Op Name | Parameters | OpSet Version | Types Supported |\n"
    (tree / KERNEL_TABLE_FILE).write_text(f"{head}|---------|------------|---------------|-----------------|\n{rows}")
    assert (
        "**T** = tensor(double), tensor(float),"
        in register(tree, "Cos", types=["double"]).files[KERNEL_TABLE_FILE].after
    )


def test_a_class_that_needs_one_width_is_declined_for_another(tree):
    edit(
        tree,
        "webgpu/generator/range.cc",
        "OpKernel {};",
        "OpKernel {\n  auto Bits(T x) { return std::bit_cast<uint32_t>(x); }\n};",
    )
    (declined,) = register(tree, "Range", types=["double"]).declined
    assert ("only for a type of 32 bits" in declined.reasons[0], declined.span.line) == (True, 8)
    assert register(tree, "Range", types=["int32"]).ops == ["Range"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("Add --type double -p webgpu", 1, "shaders compute in 32 bits at most"),
        ("Add --type string -p webgpu --accept-review", 1, "No version of Add up to opset 25 allows string"),
        ("Add --type int8 -p webgpu --opset 13 --accept-review", 1, "No version of Add up to opset 13 allows int8"),
        ("Clip --type double -p webgpu --accept-review", 1, "table entries of its own"),
        ("Det --type double -p webgpu --accept-review", 1, "has no kernel for it"),
        ("Relu --type double -p acme --accept-review", 1, "adds types only for cuda, cpu and webgpu"),
        ("Add --type flaot -p webgpu", 2, "did you mean float"),
        ("Add --type int8 --scaffold -p webgpu", 2, "--type goes with"),
    ],
)
def test_a_type_that_is_not_added_says_why(opgap, arguments, status, message, tree):
    done = opgap("register", tree, *arguments.split())
    assert (done.status, done.out, message in done.err) == (status, "", True), done.err


def test_a_skeleton_is_in_webgpus_form_and_registers_nothing():
    patch = api.register(CHECKOUT, ["LRN"], provider="webgpu", scaffold=True)
    source, header = (file.after for file in patch.files.values())
    assert [path.rpartition("/")[2] for path in patch.files] == ["lrn.cc", "lrn.h"]
    assert "class LRNProgram final : public Program<LRNProgram>" in header
    assert 'info.GetAttr<int64_t>("size", &size_)' in source
    assert '.TypeConstraint("T", WebGpuSupportedFloatTypes())' in source.partition("#if 0")[2]
    assert "cuda" not in (source + header).lower()
