"""Resize nodes for the tests of every mode."""

from opgap.kernels import device, run

CROP = "tf_crop_and_resize"
TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", CROP]


def resize(x, roi=None, scales=None, sizes=None, opset=19, **attributes):
    return run("Resize", device.upload(x), roi, scales, sizes, opset=opset, **attributes)


def random_node(rng, shape):
    axes = rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)] - rng.choice([0, len(shape)])
    attributes = {
        "axes": axes.tolist() if rng.random() < 0.6 else None,
        "coordinate_transformation_mode": str(rng.choice(TRANSFORMS)),
        "extrapolation_value": 7.0,
    }
    lengths = [shape[axis] for axis in attributes["axes"] or range(len(shape))]
    roi = rng.choice([-0.25, 0, 0, 0.3, 0.5, 1, 1, 1.2], 2 * len(lengths)).astype(rng.choice(["f2", "f4", "f8"]))
    if rng.random() < 0.5:
        return (roi, rng.choice([0.5, 0.7, 1, 1, 1, 1.3, 1.5, 2, 3], len(lengths)).tolist(), None), attributes
    attributes["keep_aspect_ratio_policy"] = str(rng.choice(["stretch", "stretch", "not_larger", "not_smaller"]))
    return (roi, None, [int(rng.integers(1, 2 * length + 2)) for length in lengths]), attributes
