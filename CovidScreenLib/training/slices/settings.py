from dataclasses import dataclass

from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.networks.slices.spec import LARGEST_SIZE, SMALLEST_SIZE, Architecture
from CovidScreenLib.training.engine.classifying import Augmentation
from CovidScreenLib.training.engine.recipe import Optimiser, Precision, Recipe

NORMAL_NAMES = ("normal", "nor", "healthy", "nofinding", "negative", "control", "other", "noncovid")
AUGMENTATIONS = (Augmentation.ROTATION, Augmentation.SHIFT, Augmentation.ZOOM, Augmentation.MIRROR, Augmentation.GAMMA)
AUGMENTATION_STRENGTH = 0.5
BATCH = 32
GILANIE_BATCH = 128
GILANIE_PIXELS_PER_PASS = 4 * 512 * 512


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
            raise Refusal(f"The network must be one of {', '.join(Architecture)}.")
        if not SMALLEST_SIZE <= self.side <= LARGEST_SIZE:
            raise Refusal(f"The size must be from {SMALLEST_SIZE} to {LARGEST_SIZE} pixels.")

    @property
    def is_gilanie(self) -> bool:
        return self.network == Architecture.GILANIE

    @property
    def side(self) -> int:
        return self.size if self.size is not None else 64 if self.is_gilanie else 128

    @property
    def uses_nyul(self) -> bool:
        return self.is_gilanie if self.nyul is None else self.nyul

    @property
    def batch(self) -> int:
        """Images per pass. Gilanie's large maps fit in memory only a few at a time, so its steps accumulate."""
        fitting = max(GILANIE_PIXELS_PER_PASS // self.side**2, 1) if self.is_gilanie else BATCH
        return min(BATCH, 2 ** (fitting.bit_length() - 1))

    @property
    def recipe(self) -> Recipe:
        if self.paper_recipe and self.is_gilanie:
            steps = GILANIE_BATCH // self.batch
            return Recipe(self.epochs or 25, 2e-4, Optimiser.SGD, accumulate=steps, patience=25, seed=self.seed)
        if self.paper_recipe:
            return Recipe(self.epochs or 30, 1e-3, patience=8, seed=self.seed)
        return Recipe(
            self.epochs or (25 if self.is_gilanie else 30),
            1e-4 if self.is_gilanie else 1e-3,
            Optimiser.ADAMW,
            weight_decay=0.05,
            warm_up_share=0.1,
            cosine=True,
            accumulate=BATCH // self.batch,
            precision=Precision.MIXED,
            seed=self.seed,
        )

    def normal_among(self, classes: list[str]) -> str | None:
        if self.normal_class is not None and self.normal_class not in classes:
            raise Refusal(f"There is no class '{self.normal_class}'. The classes are {', '.join(classes)}.")
        plain = {"".join(filter(str.isalpha, name)).casefold(): name for name in classes}
        return self.normal_class or next((plain[name] for name in NORMAL_NAMES if name in plain), None)
