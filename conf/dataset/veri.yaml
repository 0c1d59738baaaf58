defaults: [_base, _self_]
name: veri
preset: vehicles
