# The second of the two runs that make the bundled weights: larger pictures and sites. Set `init`.
model:
  {width: 0.25, extractor_width: 0.25, noise: none, normalise: max, heights: [0, 0.9, 1.75], perspective: true,
   context: 3, dilation: 2, positive: true, haze: 0.003, nearest: 8, sigma: 1, image_size: [272, 480]}
vgg: none
init: bundled
generator: {preset: varied, scenes: 1000000, people: [0, 300], area_side: [8, 64], surroundings: 0.6, extremes: 1}
views: [3, 5]
patches: 0
patch_shape: [96, 96]
augmentation: {zoom: 0.15, turn: 0, jitter_degrees: 0.15, jitter_metres: 0.08, colour: 0.45, blur: 0.8, sharpen: 1.5}
batch: 1
steps: 4800
pretrain_steps: 0
seed: 1
optimizer: {name: muon, lr: 0.0004, extractor_lr: 0.0003, weight_decay: 0.1, schedule: anneal, warmup: 50, clip: 400, average: 0.998}
