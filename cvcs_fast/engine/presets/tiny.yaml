# A small model on small, plain scenes: minutes on a CPU, with no download.
model: {width: 0.125, extractor_width: 0.25, normalise: max, heights: [0, 0.9, 1.75], image_size: [64, 112]}
vgg: none
generator: {preset: tiny, scenes: 1000000, people: [10, 60]}
views: 3
patches: 1
patch_shape: [28, 28]
augmentation: {zoom: 0, stretch: 0, jitter_degrees: 0, jitter_metres: 0, colour: 0, blur: 0, noise: 0, jpeg: 0}
batch: 2
steps: 3400
pretrain_steps: 600
optimizer: {name: adam, lr: 0.0007, schedule: anneal, warmup: 30, clip: 500, average: 0.99}
run: {workers: 1, precision: float32}
