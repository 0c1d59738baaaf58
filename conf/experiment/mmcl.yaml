# @package _global_
# MMCL as published (Wang and Zhang, 2020). It never encodes the images again.
defaults:
  - _multilabel
  - override /method: published/mmcl
method: {start: 6}
refresh: {encode_every: 1000000}
