"""How a slice classifier is trained: by our recipe, or by that of its network's paper."""

from dataclasses import dataclass, replace

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.networks.slices.spec import LARGEST_SIZE, SMALLEST_SIZE, Architecture
from CovidScreenLib.training.data.splits import shares_with_test
from CovidScreenLib.training.engine.classifying import Augmentation
from CovidScreenLib.training.engine.recipe import Optimiser, Precision, Recipe

NORMAL_NAMES = ("normal", "nor", "healthy", "nofinding", "negative", "control", "other", "noncovid")
AUGMENTATIONS = (Augmentation.ROTATION, Augmentation.SHIFT, Augmentation.ZOOM, Augmentation.MIRROR, Augmentation.GAMMA)
AUGMENTATION_STRENGTH = 0.5
BATCH = 32


@dataclass(frozen=True)
class NetworkDefaults:
    size: int
    """The papers have 512, which is too slow for a CPU."""
    rate: float
    nyul: bool
    has_batch_norm: bool
    pixels_a_pass: int
    """As many as fit in memory. Larger steps accumulate."""
    paper_recipe: Recipe
    paper_batch: int
    paper_splits: dict[str, list[float]]
    """The shares of training, validation and test."""


DEFAULTS = {
    Architecture.ALGARNI: NetworkDefaults(
        size=128,
        rate=1e-3,
        nyul=False,
        has_batch_norm=True,
        pixels_a_pass=BATCH * LARGEST_SIZE**2,
        paper_recipe=Recipe(30, 1e-3, patience=8),
        paper_batch=32,
        paper_splits={f"{100 - test}/{test}": shares_with_test(test / 100) for test in (20, 30, 40)},
    ),
    Architecture.GILANIE: NetworkDefaults(
        size=64,
        rate=1e-4,
        nyul=True,
        has_batch_norm=False,
        pixels_a_pass=4 * 512 * 512,
        paper_recipe=Recipe(25, 2e-4, Optimiser.SGD, patience=25),
        paper_batch=128,
        paper_splits={"60/20/20": [0.6, 0.2, 0.2]},
    ),
}


@dataclass(frozen=True)
class SliceSettings:
    """The keyword arguments of `train_slices`. None takes the network's own default."""

    network: str = Architecture.ALGARNI
    size: int | None = None
    modality: str | None = None
    epochs: int | None = None
    paper_recipe: bool = False
    """Train as the network's paper does. That needs far more images than our recipe."""
    nyul: bool | None = None
    normal_class: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.network not in tuple(Architecture):
            raise Refusal("unknown_network", "The network must be one of {networks}.", networks=list(Architecture))
        if not SMALLEST_SIZE <= self.side <= LARGEST_SIZE:
            raise Refusal(
                "picture_size",
                "The size must be from {smallest} to {largest} pixels.",
                smallest=SMALLEST_SIZE,
                largest=LARGEST_SIZE,
            )

    @property
    def defaults(self) -> NetworkDefaults:
        return DEFAULTS[Architecture(self.network)]

    @property
    def side(self) -> int:
        return self.defaults.size if self.size is None else self.size

    @property
    def uses_nyul(self) -> bool:
        return self.defaults.nyul if self.nyul is None else self.nyul

    @property
    def batch(self) -> int:
        """Images in a pass: a power of two, so that a whole number of passes make a step."""
        fitting = max(self.defaults.pixels_a_pass // self.side**2, 1)
        return min(BATCH, 2 ** (fitting.bit_length() - 1))

    @property
    def recipe(self) -> Recipe:
        own, epochs = self.defaults, self.epochs or self.defaults.paper_recipe.epochs
        if self.paper_recipe:
            return replace(own.paper_recipe, epochs=epochs, accumulate=own.paper_batch // self.batch, seed=self.seed)
        recipe = Recipe.with_adamw(epochs, own.rate, self.seed)
        return replace(recipe, accumulate=BATCH // self.batch, precision=Precision.MIXED)

    def normal_among(self, classes: list[str]) -> str | None:
        if self.normal_class is not None and self.normal_class not in classes:
            raise Refusal(
                "unknown_class",
                "There is no class '{label}'. The classes are {classes}.",
                label=self.normal_class,
                classes=classes,
            )
        plain = {"".join(filter(str.isalpha, name)).casefold(): name for name in classes}
        return self.normal_class or next((plain[name] for name in NORMAL_NAMES if name in plain), None)
