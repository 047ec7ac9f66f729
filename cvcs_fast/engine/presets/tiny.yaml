# A small model on small, plain scenes: minutes on a CPU, with no download.
model: {width: 0.125, extractor_width: 0.25, image_size: [96, 160]}
vgg: none
generator: {preset: tiny, scenes: 1000000}
views: 3
patches: 1
patch_shape: [28, 28]
augment: true
augmentation: {zoom: 0, stretch: 0, jitter_degrees: 0, jitter_metres: 0, colour: 0, blur: 0, noise: 0, jpeg: 0}
batch: 2
steps: 2000
pretrain_steps: 200
optimizer: {name: adam, lr: 0.001, schedule: anneal, warmup: 30}
