defaults: [_local, _self_]
name: openai-community/gpt2-xl
resources:
  mem_gb: 16
