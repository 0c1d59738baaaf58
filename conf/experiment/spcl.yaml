# @package _global_
# SpCL as published (Ge et al., 2020), without a labelled source. It never encodes the images again.
defaults:
  - _clustered
  - override /method: published/spcl
model: {pooling: average, bn_group: 16}
train:
  steps: ${for_dataset:{market:400,msmt:800}}
  batch_size: 64
refresh: {encode_every: 1000000}
