backbone: resnet34
weights: pretrained
