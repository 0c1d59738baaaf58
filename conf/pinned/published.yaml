# @package _global_
# Every setting that a published recipe's result depends on, so that new defaults never change it.
# The recipes, other overlays and single keys come later, and win.
dataset: {boxes_apart: false}
model:
  backbone: resnet50
  weights: pretrained
  family: convolutional
  scale: published
  size: ${recipe:size}
  last_stride: 1
  stripes: null
  frozen: 0
  freeze_statistics: true
  pooling: gem
  drop_path: 0
  mean: null
  std: null
  ceil_pool: null
  feature: neck
  whiten: null
  whiten_until: null
  rescale: true
  bn_group: null
augment:
  {flip: "${recipe:flip}", shift: 0.04, crop: 1.0, rotation: 0, jitter: 0, erase: 0.5, blur: 0}
train: {epochs: 50, steps: 200, batch_size: 128, teacher: null, labels: false}
optim:
  name: adam
  lr: 3.5e-4
  backbone_lr_scale: 1.0
  layer_decay: 1.0
  weight_decay: 5.0e-4
  decay_norms: null
  warmup: 0
  schedule: step
  decay_every: 20
refresh: {every: null, lag: null, measure_lag: null, encode_every: 1, warmup: 0, replay: true}
