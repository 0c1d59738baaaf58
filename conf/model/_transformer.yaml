# @package _global_
# A transformer's recipe wins over an experiment's settings for a ResNet.
model:
  family: transformer
  weights: pretrained
  size: ${recipe:size}
  stripes: ${recipe:stripes}
  frozen: ${recipe:frozen}
  pooling: ${recipe:pooling}
optim:
  name: ${recipe:optimiser}
  lr: ${recipe:lr}
  backbone_lr_scale: ${recipe:backbone_lr_scale}
  weight_decay: ${recipe:weight_decay}
  warmup: ${recipe:warmup}
