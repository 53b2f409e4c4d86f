defaults: [_local, _self_]
name: facebook/opt-1.3b
resources:
  mem_gb: 16
