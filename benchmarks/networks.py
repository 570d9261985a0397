"""The PyTorch models that whole_models.py times. Their weights are random."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torchvision
from torch import nn
from torch.nn import functional


class UNet3d(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.top, self.bottom, self.merge = _block(1, 16), _block(16, 32), _block(32, 16)
        self.up, self.head = nn.ConvTranspose3d(32, 16, 2, 2), nn.Conv3d(16, 2, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        top = self.top(x)
        bottom = self.bottom(functional.max_pool3d(top, 2))
        return self.head(self.merge(torch.cat([top, self.up(bottom)], 1)))


def _block(given: int, made: int) -> nn.Module:
    return nn.Sequential(nn.Conv3d(given, made, 3, padding=1), nn.InstanceNorm3d(made, affine=True), nn.ELU())


class AngleHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(256, 256)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = self.linear(x)
        return torch.atan(hidden) + torch.acos(0.9 * torch.tanh(hidden)) + torch.sinh(hidden)


class PatchDecoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv1d(64, 3 * 8 * 8, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.fold(self.patches(x), (256, 256), 8, stride=4)


class SpatialTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.pose = nn.Linear(16, 6)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        theta = self.pose(x.mean((2, 3))).reshape(-1, 2, 3)
        if torch.onnx.is_in_onnx_export():  # The exporter would take AffineGrid apart.
            shape = (x.shape[0], *x.shape[2:], 2)
            grid = torch.onnx.ops.symbolic("::AffineGrid", (theta, torch.tensor(x.shape)), dtype=x.dtype, shape=shape)
        else:
            grid = functional.affine_grid(theta, list(x.shape), align_corners=False)
        return functional.grid_sample(x, grid, align_corners=False)


class Spectrogram(nn.Module):
    """This is a speech model's front end, for 16 kHz. Its mel filters are random, like all weights here."""

    def __init__(self) -> None:
        super().__init__()
        self.window, self.filters = nn.Buffer(torch.hann_window(400)), nn.Buffer(torch.rand(80, 201))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        spectra = torch.view_as_real(torch.stft(x, 400, 160, window=self.window, return_complex=True))
        return torch.log(self.filters @ spectra.square().sum(-1) + 1e-6)


class Determinants(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.linalg.det(x)


class Network(NamedTuple):
    make: Callable[[], nn.Module]
    sample_shape: tuple[int, ...]
    batches: tuple[int, ...]


NETWORKS = {
    "ResNet-50": Network(torchvision.models.resnet50, (3, 224, 224), (1, 32)),
    "GoogLeNet": Network(lambda: torchvision.models.googlenet(init_weights=False), (3, 224, 224), (1, 32)),
    "3-D U-Net": Network(UNet3d, (1, 64, 64, 64), (1, 8)),
    "Atan, Acos and Sinh": Network(AngleHead, (256,), (16384,)),
    "Col2Im": Network(PatchDecoder, (64, 63 * 63), (32,)),
    "spectrogram": Network(Spectrogram, (160000,), (1, 16)),
    "4 by 4 determinants": Network(Determinants, (4, 4), (100000,)),
    "AffineGrid": Network(SpatialTransformer, (16, 128, 128), (32,)),
}
