defaults: [_base, _self_]
name: veri_wild
preset: vehicles
