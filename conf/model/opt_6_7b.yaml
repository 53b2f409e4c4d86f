defaults: [_local, _self_]
name: facebook/opt-6.7b
dtype: float16
resources:
  cpus_per_task: 4
  mem_gb: 32
