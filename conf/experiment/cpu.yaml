# @package _global_
# ResNet-18 on half-size images, for machines without a GPU. In a short run, stripes of the middle
# stages learn far more than the last stage does, and in half the time; see docs/results.md.
model:
  backbone: resnet18
  weights: pretrained
  size: ${presets.${preset}.small_size}
  last_stride: 2
  stripes: [0, "${presets.${preset}.stripes}", "${presets.${preset}.stripes}", 0]
  frozen: 1
train: {epochs: 20, steps: 200, batch_size: 64}
optim: {lr: 1.5e-3}

# For [cpu,vit]: three quarters of the blocks, the first quarter frozen, on about 35 patches.
transformer: {stripes: [0, 0, "${presets.${preset}.stripes}", 0], frozen: 1, backbone_lr_scale: 0.4}
presets:
  people: {size_14: [112, 56]}
  vehicles: {size_14: [84, 84]}
  animals: {size_14: [84, 84]}
  objects: {size_14: [84, 84]}
  overhead: {size_14: [84, 84]}
