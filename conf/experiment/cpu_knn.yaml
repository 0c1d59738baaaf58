# @package _global_
# The nearest images as positives, with the model of +experiment=cpu.
defaults:
  - _cpu_multilabel
  - override /method: knn
