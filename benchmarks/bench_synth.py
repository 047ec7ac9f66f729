"""Generated images per second on one core, through `Scene.read`."""

import time

import pytest
import torch

from cvcs_fast.data.synth import PRESETS, generate_scene

TARGET = 50  # images of 640×360
SCENES, VIEWS = 60, 5


@pytest.fixture
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("preset", PRESETS)
def test_generate(preset, table, one_thread):
    seconds, images = dict.fromkeys(["scene", "first", "later", "labels"], 0), 0

    def timed(step, function, *arguments):
        start = time.process_time()
        result = function(*arguments)
        seconds[step] += time.process_time() - start
        return result

    generate_scene(0, "test", 0, preset).read(0, [0])
    for index in range(SCENES):
        scene = timed("scene", generate_scene, index, "train", 0, preset)
        views = range(min(VIEWS, len(scene.views)))
        images += len(timed("first", scene.read, 5, views).images)
        timed("later", scene.read, 15, views)
        timed("labels", scene.people, 15, views)

    rate = images / seconds["later"]
    fresh = images / (seconds["scene"] + seconds["first"] + seconds["labels"])
    height, width = PRESETS[preset].size
    row = {
        "preset": preset,
        "size": f"{width}x{height}",
        "images/s": f"{rate:.0f}",
        "with a new scene and labels per frame": f"{fresh:.0f}",
        "ms per new scene": f"{1e3 * seconds['scene'] / SCENES:.1f}",
        "ms per frame's labels": f"{1e3 * seconds['labels'] / SCENES:.1f}",
    }
    table(f"the generator, one core, {VIEWS} views a frame", row)
    assert rate >= TARGET
