# @package _global_
# PPLR with cameras, as published (Cho et al., 2022).
defaults:
  - _clustered
  - override /method: published/pplr
model: {size: [384, 128], pooling: average, bn_group: 16}
augment: {shift: 0.026}  # 10 pixels of 384.
train: {steps: 400, batch_size: 64}
