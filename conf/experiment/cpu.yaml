# @package _global_
# ResNet-18 on half-size images, for machines without a GPU.
model:
  backbone: resnet18
  weights: pretrained
  size: ${presets.${preset}.small_size}
  last_stride: 2
train: {epochs: 20, steps: 200, batch_size: 64}
optim: {lr: 7.0e-4}
refresh: {batch_size: 64}
