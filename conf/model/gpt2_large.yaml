defaults: [_local, _self_]
name: openai-community/gpt2-large
resources:
  mem_gb: 16
