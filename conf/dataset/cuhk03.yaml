defaults: [_base, _self_]
name: cuhk03
