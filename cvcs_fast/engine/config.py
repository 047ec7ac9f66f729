"""Training's settings: a preset, then a YAML file, then overrides."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from ..data import Augmentation, Sampling, synth
from ..data.augmentation import NO_AUGMENTATION
from ..data.sections import Section, parse_yaml, validated
from ..geometry.calibration import File
from ..models import ModelConfig
from ..ops.problem import MAX_VIEWS, check_choice

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}

Count = Annotated[int, Field(ge=0, le=10**9)]
Positive = Annotated[int, Field(ge=1, le=10**9)]
Views = Annotated[int, Field(ge=1, lt=MAX_VIEWS)]  # the noise view is one more
Rate = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]


class OptimizerConfig(Section):
    name: Literal["adam", "sgd"]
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


class TrainConfig(Section):
    model: ModelConfig
    vgg: str  # "hub", "none" or a file
    generator: synth.Settings
    frames: tuple[int, int] | None = None  # the first and last frame of DATA to train on
    views: Views | tuple[Views, Views]
    draws: Count = 0  # fixed draws of each frame; 0 draws afresh every time
    patches: Annotated[int, Field(ge=0, le=1000)]
    patch_shape: tuple[Positive, Positive]
    augmentation: Augmentation = Augmentation()
    batch: Annotated[int, Field(ge=1, le=10**4)]  # in each process, in each pass
    accumulate: Annotated[int, Field(ge=1, le=10**4)] = 1  # passes in each step
    steps: Positive
    pretrain_steps: Count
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
    def _parts_agree(self) -> "TrainConfig":
        if self.vgg != "none" and self.model.extractor_width != 1:
            raise ValueError("vgg must be none, unless model.extractor_width is 1")
        self.sampling(self.model.image_size)
        return self

    def as_fields(self) -> dict[str, Any]:
        """Every setting, as a YAML file would give it."""
        return self.model_dump(mode="json", exclude={"generator": {"size"}})

    def sampling(self, size: tuple[int, int]) -> Sampling:
        return Sampling(
            views=self.views,
            size=size,
            cell=self.model.cell,
            heights=self.model.heights,
            patches=self.patches,
            patch_shape=self.patch_shape,
            augmentation=self.augmentation,
        )


def _merged(base: Any, changes: Any) -> Any:
    if isinstance(base, Mapping) and changes is None:  # a section with its lines commented out
        return base
    if not (isinstance(base, Mapping) and isinstance(changes, Mapping)):
        return changes
    return {**base, **{key: _merged(base.get(key), value) for key, value in changes.items()}}


def _nested(override: str) -> dict[str, Any]:
    if not (match := re.fullmatch(r"\s*([\w.]+)\s*=(.+)", override, re.S)):
        raise ValueError(f"an override must look like model.noise=E, got {override!r}")
    try:
        value = parse_yaml(match[2])
    except ValueError as error:
        raise ValueError(f"{match[1]}: {error}") from error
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
    layers = [*map(_nested, overrides), changes]
    try:
        own = {} if file is None else parse_yaml(Path(file).read_bytes())
        if not isinstance(own, dict):
            raise ValueError("is empty" if own is None else "must be `key: value` pairs")
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from error
    named = own.pop("preset", None)
    check_choice("preset", preset := preset or named or "default", tuple(PRESETS))
    fields = parse_yaml(PRESETS[preset].read_bytes())
    for layer in own, *layers:
        fields = _merged(fields, layer)
    try:
        return validated(TrainConfig, fields)
    except ValueError as error:
        raise ValueError(
            f"{file or 'settings'}{' or its overrides' * bool(file and any(layers))}: {error}"
        ) from error
