# Zhang, Lin and Chan's recipe. They give no length: this is 1 + 10 passes over 11,500 draws.
model: {}
vgg: hub
generator: {preset: paper, scenes: 23}
views: 5
draws: 5
patches: 5
patch_shape: [160, 180]
augmentation: {zoom: 0, stretch: 0, flip: 0, turn: 0, jitter_degrees: 0, jitter_metres: 0, colour: 0, blur: 0, noise: 0, jpeg: 0}
batch: 1
steps: 115000
pretrain_steps: 11500
optimizer: {name: sgd, lr: 0.001, momentum: 0.9, weight_decay: 0.0001, schedule: inverse, clip: 5}
