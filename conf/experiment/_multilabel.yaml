# @package _global_
# What the published recipes of GSMLP-SMLC, MMCL and SSML share.
defaults:
  - override /pinned: published
# An epoch is one pass over Market-1501; for another set, make train.steps its size over 128.
dataset: {camstyle: true}
model: {pooling: average, feature: pooled}
augment: {shift: 0, crop: 0.64, rotation: 10, jitter: 0.2}
train: {epochs: 60, steps: 101, batch_size: 128}
optim: {name: sgd, lr: 0.1, backbone_lr_scale: 0.1, warmup: 0, schedule: step, decay_every: 40}
