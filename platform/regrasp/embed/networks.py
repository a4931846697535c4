"""The backbones' architectures, for inference, with their published parameters' names.

Each maps normalised pictures to a vector for each, and the features of its regions as n x 16 x
width.
"""

from torch import Tensor, cat, eye, kron, nn, zeros
from torch.nn import functional

from regrasp_runtime.embedding import COLOURS, INPUT_SIDE
from regrasp_runtime.image_figures import SIDE

VIT_WIDTH, VIT_HEADS, VIT_LAYERS, VIT_EXPANSION = 384, 6, 12, 4
PATCH_SIDE, TRAINED_PATCHES_PER_SIDE = 14, 37
PATCHES_PER_SIDE = INPUT_SIDE // PATCH_SIDE
NORM_EPSILON = 1e-6


def _holding(**parts: nn.Module) -> nn.ModuleDict:
    return nn.ModuleDict(parts)


class _RegionMeans(nn.Module):
    """Pools a square map, as n x places x width, by how much of a region each place covers."""

    def __init__(self, side: int) -> None:
        super().__init__()
        shares = eye(side).repeat_interleave(SIDE, dim=0).reshape(SIDE, side, side).mean(dim=1)
        self.shares = nn.Buffer(kron(shares, shares), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        return self.shares @ features


class _LayerScale(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lambda1 = nn.Parameter(zeros(VIT_WIDTH) + 1)

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens * self.lambda1


class _Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        names = "query", "key", "value"
        self.attention = _holding(**{name: nn.Linear(VIT_WIDTH, VIT_WIDTH) for name in names})
        self.output = _holding(dense=nn.Linear(VIT_WIDTH, VIT_WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        by_head = -1, tokens.shape[1], VIT_HEADS, VIT_WIDTH // VIT_HEADS
        query, key, value = (
            linear(tokens).reshape(by_head).transpose(1, 2) for linear in self.attention.values()
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        mixed: Tensor = self.output["dense"](attended.transpose(1, 2).flatten(2))
        return mixed


class _TransformerLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        hidden = VIT_WIDTH * VIT_EXPANSION
        self.norm1, self.norm2 = (nn.LayerNorm(VIT_WIDTH, NORM_EPSILON) for _ in range(2))
        self.layer_scale1, self.layer_scale2 = _LayerScale(), _LayerScale()
        self.attention = _Attention()
        self.mlp = _holding(fc1=nn.Linear(VIT_WIDTH, hidden), fc2=nn.Linear(hidden, VIT_WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        attended: Tensor = self.layer_scale1(self.attention(self.norm1(tokens)))
        tokens = tokens + attended
        hidden = functional.gelu(self.mlp["fc1"](self.norm2(tokens)))
        change: Tensor = self.layer_scale2(self.mlp["fc2"](hidden))
        return tokens + change


class _Tokens(nn.Module):
    """The class token and a token for each patch, with their positions added."""

    def __init__(self) -> None:
        super().__init__()
        self.cls_token = nn.Parameter(zeros(1, 1, VIT_WIDTH))
        positions = 1 + TRAINED_PATCHES_PER_SIDE**2
        self.position_embeddings = nn.Parameter(zeros(1, positions, VIT_WIDTH))
        projection = nn.Conv2d(COLOURS, VIT_WIDTH, PATCH_SIDE, stride=PATCH_SIDE)
        self.patch_embeddings = _holding(projection=projection)

    def fit_positions(self) -> None:
        """Resample the positions, which were trained on larger pictures, to these patches."""
        trained = self.position_embeddings.detach()
        grid = trained[:, 1:].transpose(1, 2).reshape(1, VIT_WIDTH, TRAINED_PATCHES_PER_SIDE, -1)
        grid = functional.interpolate(grid, PATCHES_PER_SIDE, mode="bicubic")
        fitted = cat([trained[:, :1], grid.flatten(2).transpose(1, 2)], dim=1)
        self.position_embeddings = nn.Parameter(fitted)

    def forward(self, pictures: Tensor) -> Tensor:
        patches = self.patch_embeddings["projection"](pictures).flatten(2).transpose(1, 2)
        tokens = cat([self.cls_token.expand(patches.shape[0], -1, -1), patches], dim=1)
        return tokens + self.position_embeddings


class Network(nn.Module):
    """What both architectures have in common."""

    region_width: int
    unused: tuple[str, ...] = ()
    """Parameters of the published file that only training needs."""

    def after_loading(self) -> None:
        """Do once what would else be done for every picture."""


class DinoV2Small(Network):
    """ViT-S/14 (Oquab et al., 2023). The vector is its class token, and regions pool the others."""

    region_width = VIT_WIDTH
    unused = ("embeddings.mask_token",)

    def __init__(self) -> None:
        super().__init__()
        self.embeddings = _Tokens()
        layers = nn.Sequential(*(_TransformerLayer() for _ in range(VIT_LAYERS)))
        self.encoder = _holding(layer=layers)
        self.layernorm = nn.LayerNorm(VIT_WIDTH, NORM_EPSILON)
        self.means = _RegionMeans(PATCHES_PER_SIDE)

    def after_loading(self) -> None:
        self.embeddings.fit_positions()

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.layernorm(self.encoder["layer"](self.embeddings(pictures)))
        return tokens[:, 0], self.means(tokens[:, 1:])


class _ResidualBlock(nn.Module):
    def __init__(self, before: int, width: int) -> None:
        super().__init__()
        stride = width // before
        self.conv1 = nn.Conv2d(before, width, 3, stride, padding=1, bias=False)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(width), nn.BatchNorm2d(width)
        self.downsample = nn.Sequential()
        if before != width:
            self.downsample.append(nn.Conv2d(before, width, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(width))

    def forward(self, features: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu()))
        return functional.relu(self.downsample(features) + residual)


def _stage(before: int, width: int) -> nn.Sequential:
    return nn.Sequential(_ResidualBlock(before, width), _ResidualBlock(width, width))


class ResNet18(Network):
    """He et al., 2015. The vector is the mean of its last map of features.

    Regions take the last three maps, at equal length: the last alone has lost the fine detail.
    """

    region_width = 128 + 256 + 512

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(COLOURS, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1, self.layer2 = _stage(64, 64), _stage(64, 128)
        self.layer3, self.layer4 = _stage(128, 256), _stage(256, 512)
        self.means = nn.ModuleList(_RegionMeans(INPUT_SIDE // stride) for stride in (8, 16, 32))

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        stem = functional.max_pool2d(self.bn1(self.conv1(pictures)).relu(), 3, 2, padding=1)
        features, regions = self.layer1(stem), []
        for stage, means in zip((self.layer2, self.layer3, self.layer4), self.means, strict=True):
            features = stage(features)
            regions.append(functional.normalize(means(features.flatten(2).transpose(1, 2)), dim=2))
        return features.mean(dim=(2, 3)), cat(regions, dim=2)


NETWORKS: dict[str, type[Network]] = {"dinov2-small": DinoV2Small, "resnet18": ResNet18}
