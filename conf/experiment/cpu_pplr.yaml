# @package _global_
# PPLR with the model of +experiment=cpu. It is not the published recipe: the parts' labels follow
# their agreement from the third epoch, which is the same tenth of a shorter run.
defaults:
  - cpu
  - override /method: pplr
method: {smooth_from: 2}
