"""The settings of training and adaptation: a preset, then a YAML file, then overrides."""

import dataclasses
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, field_validator, model_validator

from ..data import Augmentation, Sampling, synth
from ..data.area import MAX_CELLS
from ..data.augmentation import NO_AUGMENTATION
from ..data.sections import Section, parse_yaml, read_yaml, validated
from ..models import ModelConfig
from ..models.config import SMALLEST_SIDE
from ..ops.problem import MAX_VIEWS
from ..runtime.errors import blaming, check_choice
from ..runtime.files import File
from ..runtime.limits import MOST_DRAWS, require_few_pixels
from .sampling import sampling_for

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}
_ADAPTATION = PRESETS.pop("adapt")

Count = Annotated[int, Field(ge=0, le=10**9)]
Positive = Annotated[int, Field(ge=1, le=10**9)]
Views = Annotated[int, Field(ge=1, lt=MAX_VIEWS)]  # the noise view is one more
Side = Annotated[int, Field(ge=SMALLEST_SIDE, le=8192)]
Rate = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]


class OptimizerConfig(Section):
    name: Literal["adam", "muon", "sgd"]
    lr: Annotated[float, Field(gt=0)]
    extractor_lr: Rate | None = None  # by default `lr`
    momentum: Share = 0.9  # for Adam, its first beta
    weight_decay: Rate = 0
    schedule: Literal["anneal", "inverse"]
    warmup: Count = 0  # steps
    clip: Rate = 0  # the largest norm of the gradient; 0 for any
    average: Share = 0  # the decay of the moving average of the weights that is saved

    def rate(self, step: int, steps: int) -> float:
        """What the learning rates are multiplied by."""
        decay = 1 / (1 + 1e-4 * step) if self.schedule == "inverse" else 2 - 2 * step / steps
        return min(decay, (step + 1) / (self.warmup + 1), 1)


class RunConfig(Section):
    """How it runs. These may change when a run resumes."""

    device: str | None = None  # by default a GPU, if there is one
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    compile: bool = False
    view_chunk: Count = 0
    backend: str = "auto"
    workers: Annotated[int, Field(ge=0, le=1024)] | None = None
    checkpoint_seconds: Rate = 120
    test_frames: Count = 200  # held-out frames to score at the end
    tensorboard: bool = False


class LoopConfig(Section):
    """What training and adaptation have in common."""

    generator: synth.Settings
    frames: tuple[int, int] | None = None  # the first and last frame of DATA to learn from
    views: Views | tuple[Views, Views]
    patches: Annotated[int, Field(ge=0, le=1000)]
    patch_shape: tuple[Positive, Positive]
    merge_patches: bool = False
    augmentation: Augmentation = Augmentation()
    batch: Annotated[int, Field(ge=1, le=10**4)]  # in each process, in each pass
    accumulate: Annotated[int, Field(ge=1, le=10**4)] = 1  # passes in each step
    steps: Positive
    seed: Count = 0
    optimizer: OptimizerConfig
    run: RunConfig = RunConfig()

    @field_validator("generator", mode="before")
    @classmethod
    def _from_its_preset(cls, changes: Any) -> Any:
        if isinstance(changes, dict) and "size" in changes:
            raise ValueError("has no size of its own; set model.image_size")
        if not isinstance(changes, dict) or "preset" not in changes:
            return changes
        check_choice("preset", changes["preset"], tuple(synth.PRESETS))
        fields = dataclasses.asdict(synth.PRESETS[changes["preset"]]) | changes
        return {name: value for name, value in fields.items() if name != "preset"}

    @field_validator("augmentation", mode="before")
    @classmethod
    def _or_none(cls, changes: Any) -> Any:
        return NO_AUGMENTATION if changes == "none" else changes

    @field_validator("frames", "views", mode="before")
    @classmethod
    def _or_with_a_dash(cls, given: Any) -> Any:
        return given.split("-") if re.fullmatch(r"\d+-\d+", str(given)) else given

    @model_validator(mode="after")
    def _can_be_sampled(self) -> "LoopConfig":
        self.sampling(ModelConfig())
        if (cells := self.patches * math.prod(self.patch_shape)) > MAX_CELLS:
            raise ValueError(
                f"patches of patch_shape must hold at most {MAX_CELLS:,} cells, got {cells:,}"
            )
        return self

    def as_fields(self) -> dict[str, Any]:
        """Every setting, as a YAML file would give it."""
        return self.model_dump(mode="json", exclude={"generator": {"size"}})

    def samples_per_step(self, processes: int) -> int:
        return self.batch * self.accumulate * processes

    def sampling(self, model: ModelConfig, size: tuple[int, int] | None = None) -> Sampling:
        return sampling_for(
            model,
            size or model.image_size,
            views=self.views,
            patches=self.patches,
            patch_shape=self.patch_shape,
            merge_patches=self.merge_patches,
            augmentation=self.augmentation,
        )


class TrainConfig(LoopConfig):
    model: ModelConfig
    vgg: str  # "hub", "none" or a file
    init: str | None = None  # "bundled" or a model file to start from, instead of VGG-16
    draws: Annotated[int, Field(ge=0, le=MOST_DRAWS)] = 0  # of each frame; 0 draws afresh each time
    pretrain_steps: Count

    @field_validator("model")
    @classmethod
    def _has_few_pixels(cls, model: ModelConfig) -> ModelConfig:
        require_few_pixels(model.image_size)
        return model

    @model_validator(mode="after")
    def _vgg_fits(self) -> "TrainConfig":
        if self.vgg != "none" and self.model.extractor_width > 1:
            raise ValueError("vgg must be none, if model.extractor_width is above 1")
        return self


class AdaptConfig(LoopConfig):
    method: Literal["auto", "drawn", "discriminator"]
    tolerance: Rate  # the error on drawn crowds that "auto" leaves alone
    strength: Rate  # of the discriminator's reversed gradient
    staying: Rate  # the share of the frames' count that the backgrounds may hold
    source_size: tuple[Side, Side]  # of the generated pictures, if the model's own are larger


Config = TypeVar("Config", bound=LoopConfig)


_NULLABLE = {
    name
    for section in (TrainConfig, OptimizerConfig, RunConfig)
    for name, field in section.model_fields.items()
    if field.default is None
}


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(changes, Mapping)):
        return changes
    return {
        **base,
        **{
            key: _merged(base.get(key), value)
            for key, value in changes.items()
            # A key that is left blank, or a section with its lines commented out, changes nothing.
            if value is not None or key not in base or key in _NULLABLE
        },
    }


def _nested(override: str) -> dict[str, Any]:
    if not (match := re.fullmatch(r"\s*([\w.]+)\s*=(.+)", override, re.S)):
        raise ValueError(f"an override must look like model.noise=E, got {override!r}")
    with blaming(match[1]):
        value = parse_yaml(match[2])
    for key in reversed(match[1].split(".")):
        value = {key: value}
    return value


def load_config(
    preset: str | None = None,
    file: File | None = None,
    overrides: Iterable[str] = (),
    **changes: Any,
) -> TrainConfig:
    """The preset, changed in turn by the file, by overrides like "model.noise=E", and by keywords.

    The file may name the preset, as `preset: tiny`. With neither, it is "default".
    """
    own = _read(file)
    named = own.pop("preset", None)
    name = f"{file}: preset" if named and not preset else "preset"
    check_choice(name, preset := preset or named or "default", tuple(PRESETS))
    return _layered(TrainConfig, PRESETS[preset], file, own, [*map(_nested, overrides), changes])


def load_adapt_config(
    file: File | None = None, overrides: Iterable[str] = (), **changes: Any
) -> AdaptConfig:
    """Adaptation's defaults, changed as in `load_config`."""
    return _layered(
        AdaptConfig, _ADAPTATION, file, _read(file), [*map(_nested, overrides), changes]
    )


def _read(file: File | None) -> dict[str, Any]:
    if file is None:
        return {}
    with blaming(file):
        own = read_yaml(file)
        if not isinstance(own, dict):
            raise ValueError("is empty" if own is None else "must be `key: value` pairs")
    return own


def _layered(
    kind: type[Config], preset: Path, file: File | None, own: Any, layers: list[dict[str, Any]]
) -> Config:
    fields = read_yaml(preset)
    for layer in own, *layers:
        fields = _merged(fields, layer)
    try:
        return validated(kind, fields)
    except ValueError as error:
        raise ValueError(
            f"{file or 'settings'}{' or its overrides' * bool(file and any(layers))}: {error}"
        ) from error
