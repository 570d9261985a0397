"""What the optimizer of each release does."""

import posixpath
from dataclasses import dataclass
from enum import Enum

from opgap.registry.model import Registry, major_and_minor

_FOLDER = "onnxruntime/core/optimizer"
_PASSES = "graph_transformer_utils.cc"
_TRANSPOSES = "transpose_optimization/onnx_transpose_optimization.cc"


@dataclass(frozen=True, eq=False)
class _Since:
    minor: int
    """The first release with the feature is 1.`minor`."""
    file: str = ""
    word: str = ""
    """The file has had this word since. There is none for a feature that was only seen in a wheel."""

    def holds(self, registry: Registry) -> bool:
        """A checkout lies between two releases, so its files decide. A source of no release counts as the newest."""
        path = posixpath.normpath(f"{_FOLDER}/{self.file}")
        if self.file and registry.tree and (text := registry.tree.read(path)):
            return self.word in text
        return not registry.release or major_and_minor(registry.release) >= (1, self.minor)


class Feature(Enum):
    FOLDS_IF = _Since(17, "constant_folding.cc", "FoldIf")
    FUSES_PAD = _Since(17, _PASSES, "<PadFusion")
    FUSES_FORMULAS = _Since(20, "layer_norm_fusion.cc", "fuse_in_level_1")
    RESHAPES_FOR_GEMM = _Since(21, "matmul_add_fusion.cc", "need_reshape")
    JOINS_RESHAPES = _Since(21, "reshape_fusion.cc", "FuseContiguousReshapes")
    QUANTIZES_WEIGHTS = _Since(21, _PASSES, "<WeightBiasQuantization")
    QUANTIZES_WHERE = _Since(23, _PASSES, "<WhereDummyDq")
    TRANSPOSES_GELU = _Since(23, _TRANSPOSES, '"Gelu"')
    PROPAGATES_DATA = _Since(24, "../graph/graph.cc", "SaveShapeValuesFromDataPropagation")
    KNOWS_NEW_VERSIONS = _Since(25, "dropout_elimination.cc", "13, 22")
    FUSES_SPACE_TO_DEPTH = _Since(25, _PASSES, "<SliceConcatToSpaceToDepthFusion")
    FOLDS_KNOWN_SIZES_ONLY = _Since(27, "constant_folding.cc", "estimated_size < 0")
    LEAVES_QUANTIZED_WEIGHTS = _Since(27, "qdq_transformer/qdq_propagation.cc", "is_initializer_constant")
    TRANSPOSES_GATHER = _Since(28, _TRANSPOSES, "HandleGather")
    TAKES_RANK_FROM_WEIGHTS = _Since(28, "layout_transformation/layout_transformation.cc", "input_rank")
    MATCHES_NAMED_LENGTHS = _Since(29, "reshape_fusion.cc", "HasDimParam")
    TRANSPOSES_SPLITTING_RESHAPE = _Since(29, _TRANSPOSES, "HandleReshapeSplit")
    TRANSPOSES_ELU = _Since(30, _TRANSPOSES, '"Elu"')
    KEEPS_PAD_OF_MAX_POOL = _Since(32)
    CHECKS_CHANNELS_OF_NORMALIZATION = _Since(32)
    WEIGHS_BRANCHES = _Since(32)


def features(registry: Registry) -> frozenset[Feature]:
    return frozenset(feature for feature in Feature if feature.value.holds(registry))
