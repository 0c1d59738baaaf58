# @package _global_
# GSMLP-SMLC as published (Yu and Oh, 2021). On MSMT17, add train.epochs=50.
defaults:
  - _multilabel
  - override /method: published/gsmlp
train: {epochs: 40}
refresh: {encode_every: 5}
