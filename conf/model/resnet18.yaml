backbone: resnet18
weights: pretrained
