backbone: resnet101
weights: pretrained
