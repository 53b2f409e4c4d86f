# icl-bench run model=systemone method=prompting, on a decision model. TypeSafe's own address gets TYPESAFE_API_KEY.
defaults: [_served, _self_]
server: icl_bench.engine.remote.systemone.SystemOne
name: jev-latest
base_url: https://api.typesafe.ai
retries: 8 # which outlast a rate limit's minute
timeout: 60
startup_timeout: 60
