# For `cvcs-fast adapt`. Each step takes a generated scene and a sample of the site.
method: auto
tolerance: 0.25  # about twice what the bundled weights are off on generated scenes
strength: 0.1
staying: 0.25
generator: {preset: varied, scenes: 1000000, people: [0, 200], area_side: [6, 42], camera_height: [1.6, 25], surroundings: 0.6, extremes: 1}
source_size: [208, 320]
views: [3, 5]
patches: 0
patch_shape: [256, 256]
augmentation: {zoom: 0.15, turn: 0, jitter_degrees: 0.2, jitter_metres: 0.08, colour: 0.2, blur: 0.8, sharpen: 1.5}
batch: 1
steps: 300
optimizer: {name: muon, lr: 0.0002, schedule: anneal, warmup: 20, clip: 400, average: 0.99}
