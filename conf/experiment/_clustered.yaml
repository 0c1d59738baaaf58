# @package _global_
# What the published recipes of the clustering methods share.
defaults:
  - override /pinned: published
train: {epochs: 50, batch_size: 256}
optim: {lr: 3.5e-4, warmup: 0, schedule: step, decay_every: 20}
graph: {enrich: false}
