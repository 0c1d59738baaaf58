# @package _global_
# Transformers need a far lower learning rate than ResNets, and decoupled decay.
model: {stripes: "${transformer.stripes}", frozen: "${transformer.frozen}", pooling: token}
optim:
  name: adamw
  lr: 3.5e-4
  backbone_lr_scale: ${transformer.backbone_lr_scale}
  weight_decay: 0.05
  warmup: 0.1
