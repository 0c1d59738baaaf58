# @package _global_
# ICE with cameras, as published (Chen et al., 2021).
defaults:
  - _clustered
  - override /method: published/ice
model: {pooling: average}
augment: {blur: 0.5, erase: 0.6}
train: {epochs: 40, steps: 400, batch_size: 32}
optim: {warmup: 0.25, decay_every: 1000000}
