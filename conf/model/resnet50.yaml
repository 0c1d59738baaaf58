backbone: resnet50
weights: pretrained
