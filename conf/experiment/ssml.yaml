# @package _global_
# SSML as published (Yu and Oh, 2021).
defaults:
  - _multilabel
  - override /method: published/ssml
method: {start: 6}
refresh: {encode_every: 5}
