"""Training's presets, files and overrides."""

import pytest
import yaml

from cvcs_fast.data.augmentation import NO_AUGMENTATION
from cvcs_fast.engine import load_config
from cvcs_fast.engine.config import PRESETS
from cvcs_fast.models import ModelConfig


def test_the_paper_preset_is_its_recipe():
    config = load_config("paper")
    assert config.model == ModelConfig()
    assert (config.views, config.draws, config.patches, config.patch_shape) == (5, 5, 5, (160, 180))
    assert (config.generator.scenes, config.generator.cameras) == (23, (60, 120))
    sgd = config.optimizer
    assert (sgd.name, sgd.lr, sgd.momentum, sgd.weight_decay, sgd.clip) == (
        "sgd",
        1e-3,
        0.9,
        1e-4,
        5,
    )
    assert [sgd.rate(step, config.steps) for step in (0, 10_000, 30_000)] == [1, 0.5, 0.25]


def test_annealing():
    optimizer = load_config(overrides=["optimizer.warmup=9"]).optimizer
    assert [optimizer.rate(step, 100) for step in (0, 9, 50, 75)] == pytest.approx([0.1, 1, 1, 0.5])


def test_later_layers_win(tmp_path):
    file = tmp_path / "mine.yaml"
    text = "preset: tiny\nsteps: 010\nseed: 3\nmodel:\n  noise: none\noptimizer: {lr: 1e-2}\n"
    file.write_text(text, "utf-8-sig", newline="\r\n")
    config = load_config(None, file, ["seed=4", "batch = 7", "model.heights=[0, 1]"], batch=9)
    assert (config.steps, config.seed, config.batch, config.optimizer.lr) == (10, 4, 9, 0.01)
    assert (config.model.noise, config.model.heights) == ("none", (0, 1))
    assert config.model.width == load_config("tiny").model.width


def test_an_empty_section_changes_nothing(tmp_path):
    (file := tmp_path / "mine.yaml").write_text("model:\naugmentation:\n  # zoom: 1\nrun:\n")
    assert load_config("tiny", file) == load_config("tiny")


def test_an_empty_file_is_not_taken_for_the_default(tmp_path):
    (file := tmp_path / "mine.yaml").touch()
    with pytest.raises(ValueError, match=r"mine\.yaml: is empty"):
        load_config(file=file)


def test_short_forms():
    config = load_config(overrides=["frames=0-99", "views=2-4", "augmentation=none"])
    assert (config.frames, config.views) == ((0, 99), (2, 4))
    assert config.augmentation == load_config("paper").augmentation == NO_AUGMENTATION


@pytest.mark.parametrize("preset", PRESETS)
def test_resolved_settings_read_back(tmp_path, preset):
    config = load_config(preset)
    (file := tmp_path / "resolved.yaml").write_text(yaml.safe_dump(config.as_fields()))
    assert load_config(file=file).as_fields() == config.as_fields()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("stepz=3", "unknown key 'stepz'; did you mean steps"),
        ("model.nose=E", "model.nose: unknown key"),
        ("generator.peple=[1, 2]", "generator.peple: unknown key"),
        ("run.gpu=1", "run: unknown key 'gpu'"),
        ("model.noise=H", "model.noise: Input should be 'none', 'A'"),
        ("optimizer.lr=0,001", "optimizer.lr: .*valid number.*'0,001'"),
        ("optimizer.lr=nan", "optimizer.lr: .*finite"),
        ("views=0", "views: .*greater than or equal to 1"),
        ("views=[5, 2]", "views must be from"),
        ("model.extractor_width=2", "vgg must be none"),
        ("generator.preset=huge", "generator: preset must be one of"),
        ("generator.size=[64, 64]", "generator: has no size of its own"),
        ("steps", "must look like model.noise=E"),
        ("patch_shape=[1, 2", "patch_shape: line 1"),
    ],
)
def test_mistakes_name_the_key(override, message):
    with pytest.raises(ValueError, match=message) as raised:
        load_config(overrides=[override])
    assert "\n" not in str(raised.value)


def test_a_blank_keeps_the_presets_value_unless_none_is_a_value(tmp_path):
    (file := tmp_path / "run.yaml").write_text("optimizer:\n  warmup:\n  extractor_lr:\n")
    optimizer = load_config("default", file).optimizer
    assert (optimizer.warmup, optimizer.extractor_lr) == (100, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [("preset: tini", "run.yaml: preset must be"), ("model: {heights: [0, 0,9]}", "decimal mark")],
)
def test_slips_are_named(tmp_path, text, message):
    (file := tmp_path / "run.yaml").write_text(text)
    with pytest.raises(ValueError, match=message):
        load_config(None, file)
