# @package _global_
# ResNet-18 on half-size images, for machines without a GPU. In a short run, stripes of the middle
# stages learn far more than the last stage does, and in half the time; see docs/results.md.
model:
  backbone: resnet18
  weights: pretrained
  size: ${presets.${preset}.small_size}
  last_stride: 2
  stripes: [0, "${presets.${preset}.stripes}", "${presets.${preset}.stripes}", 0]
  frozen: 1
train: {epochs: 20, steps: 200, batch_size: 64}
optim: {lr: 1.5e-3}

# For [cpu,vit]: two quarters of the blocks learn, on about 35 patches. They are the last two for
# people, and otherwise the middle two. Animals and objects gain from the earlier quarters' stripes,
# and a lower rate keeps their poor pseudo-labels from doing harm.
transformer:
  stripes: ${oc.select:presets.${preset}.transformer.stripes,[0,0,${presets.${preset}.stripes},0]}
  frozen: ${oc.select:presets.${preset}.transformer.frozen,1}
  backbone_lr_scale: ${oc.select:presets.${preset}.transformer.backbone_lr_scale,0.4}
presets:
  people:
    size_14: [112, 56]
    transformer: {stripes: [0, 0, 0, "${presets.people.stripes}"], frozen: 2}
  vehicles: {size_14: [84, 84]}
  animals:
    size_14: [84, 84]
    transformer:
      stripes: ["${...stripes}", "${...stripes}", "${...stripes}", 0]
      backbone_lr_scale: 0.1
  objects:
    size_14: [84, 84]
    transformer:
      stripes: ["${...stripes}", "${...stripes}", "${...stripes}", 0]
      backbone_lr_scale: 0.1
  overhead: {size_14: [84, 84]}
