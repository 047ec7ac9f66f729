# The first of the two runs that make the bundled weights: on small pictures.
model:
  {width: 0.25, extractor_width: 0.25, noise: none, normalise: max, heights: [0, 0.9, 1.75], perspective: true,
   context: 3, dilation: 2, positive: true, nearest: 8, sigma: 1, image_size: [208, 320]}
vgg: hub
generator: {preset: varied, scenes: 1000000, people: [0, 200], area_side: [6, 42], camera_height: [1.6, 25], surroundings: 0.6}
views: [2, 5]
patches: 0
patch_shape: [96, 96]
augmentation: {zoom: 0.15, turn: 0, jitter_degrees: 0.2, jitter_metres: 0.08, colour: 0.45, blur: 0.8}
batch: 1
steps: 21000
pretrain_steps: 0
optimizer: {name: muon, lr: 0.0014, extractor_lr: 0.001, weight_decay: 0.1, schedule: anneal, warmup: 50, clip: 400, average: 0.998}
