# Zhang, Lin and Chan's recipe. They give no length: this is 1 + 10 passes over 11,500 draws.
model: {}
vgg: hub
generator: {preset: paper, scenes: 23}
views: 5
draws: 5
patches: 5
patch_shape: [160, 180]
augment: false
batch: 1
steps: 115000
pretrain_steps: 11500
optimizer: {name: sgd, lr: 0.001, momentum: 0.9, weight_decay: 0.0001, schedule: inverse, clip: 5}
