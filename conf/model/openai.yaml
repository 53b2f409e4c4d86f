# icl-bench run model=openai model.name=NAME method=prompting, on any OpenAI-compatible endpoint.
_target_: icl_bench.engine.models.api_model.ApiModel
name: ???
base_url: null # null: OPENAI_BASE_URL, or else OpenAI's own
api_key_env: null # the variable's name, never the key; null: OPENAI_API_KEY, for OpenAI and this machine
token_parameter: null # max_tokens or max_completion_tokens, whichever is to be tried first
temperature: 0
concurrency: 8
retries: 5
timeout: 60
max_requests: 10000 # of each worker
max_sweep_requests: null # of all workers together
extra: null # further fields of each request, as {reasoning_effort: low}
logprobs: false # true: score labels by the endpoint's likeliest tokens
structured: true # hold the answer to the labels, where the endpoint can
prices: null # of a million tokens, as {input: 2, cached: 0.5, output: 8}
resources:
  gpus_per_node: 0
  cpus_per_task: 1
  mem_gb: 4
