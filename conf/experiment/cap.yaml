# @package _global_
# CAP's losses (Wang et al., 2021) on the plain Jaccard distance.
defaults:
  - _clustered
  - override /method: published/cap
model: {pooling: average}
train: {steps: 400, batch_size: 32}
optim: {warmup: 0.2}
method: {jaccard: plain, k1: 30, cluster_weight: 0.5}
