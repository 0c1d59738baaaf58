# @package _global_
# DINOv2 small. Transformers need a far lower learning rate than ResNets, and decoupled decay.
model:
  backbone: vit_small_patch14_dinov2
  weights: facebook/dinov2-small
  size: [224, 112]  # Whole patches of 14 pixels; for vehicles and animals, [224, 224].
  stripes: null
  frozen: 0
optim: {name: adamw, lr: 3.5e-4, backbone_lr_scale: 0.15, weight_decay: 0.05, warmup: 0.1}
