# @package _global_
# GSMLP-SMLC as published (Yu and Oh, 2021).
defaults:
  - _multilabel
  - override /method: published/gsmlp
train:
  epochs: ${for_dataset:{market:40,msmt:50}}
refresh: {encode_every: 5}
