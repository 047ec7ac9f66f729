# For real cameras, from generated scenes, on one GPU.
model: {width: 0.5, normalise: max, heights: [0, 0.9, 1.75]}
vgg: hub
generator: {preset: varied, scenes: 1000000}
views: 4
patches: 1
patch_shape: [96, 96]
batch: 4
steps: 20000
pretrain_steps: 0
optimizer: {name: adam, lr: 0.0002, extractor_lr: 0.0001, schedule: anneal, warmup: 100, average: 0.999}
