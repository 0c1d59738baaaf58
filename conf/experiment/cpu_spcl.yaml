# @package _global_
# SpCL with the model of +experiment=cpu. It is not the published recipe: it encodes the images for
# every generation, since a short run would leave most of the memory's rows stale.
defaults:
  - cpu
  - override /method: spcl
