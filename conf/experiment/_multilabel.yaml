# @package _global_
# What the published recipes of GSMLP-SMLC, MMCL and SSML share.
defaults:
  - override /pinned: published
dataset: {camstyle: true}
model: {pooling: average, feature: pooled}
augment: {shift: 0, crop: 0.64, rotation: 10, jitter: 0.2}
train:
  epochs: 60
  batch_size: 128
  # An epoch is one pass over the images. For a set of your own, give its size over 128.
  steps: ${for_dataset:{market:101,msmt:254,veri:295}}
optim: {name: sgd, lr: 0.1, backbone_lr_scale: 0.1, warmup: 0, schedule: step, decay_every: 40}
