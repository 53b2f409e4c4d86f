from icl_bench.cli import app

app()
