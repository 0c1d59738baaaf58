# @package _global_
# ResNet-18 on half-size images, for machines without a GPU. The recipe wins over earlier overlays.
model:
  backbone: resnet18
  weights: pretrained
  family: convolutional
  scale: small
  size: ${recipe:size}
  last_stride: ${recipe:last_stride}
  stripes: ${recipe:stripes}
  frozen: ${recipe:frozen}
train: {epochs: 20, steps: 200, batch_size: 64}
optim: {lr: "${recipe:lr}"}
