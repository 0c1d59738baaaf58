# python -m reid.doctor [+dataset=…]: check this computer and a dataset for training.
defaults: [train, _self_]

out: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
