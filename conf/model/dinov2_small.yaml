backbone: vit_small_patch14_dinov2
weights: facebook/dinov2-small
size: [224, 112]  # Whole patches of 14 pixels.
stripes: null
frozen: 0
