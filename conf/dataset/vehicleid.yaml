defaults: [_base, _self_]
name: vehicleid
preset: vehicles
