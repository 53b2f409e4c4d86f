"""What a model would see in a run."""

from icl_bench.engine.model_cache import ModelCache
from icl_bench.errors import InputError
from icl_bench.methods.prompting.base import Prompted
from icl_bench.methods.prompting.prompter import Prompter
from icl_bench.sweep.planning.spec import Corpora, RunSpec
from icl_bench.terminal import count


def show_prompt(spec: RunSpec) -> None:
    if not isinstance(spec.method, Prompted):
        raise InputError(f"method={spec.names['method']} has no prompt.")
    models = ModelCache(spec.output_dir)
    try:
        _show(*spec.method.first_prompt(spec.task(Corpora(), models)))
    finally:
        models.stop_servers()


def _show(text: str, prompter: Prompter) -> None:
    labels = f"labels: {', '.join(map(repr, prompter.template.label_words))}"
    if (tokens := prompter.backend.tokens) is None:
        print(f"{prompter.readable(text)}\n---")
        print(f"{count(len(text), 'character')}; the endpoint counts the tokens; {labels}")
        return
    [ids] = tokens.encode([text], prompter.form)
    print(f"{tokens.render(text, prompter.form)}\n---")
    print(f"{count(len(ids), 'token')}{f' of {tokens.context:,}' if tokens.context else ''}; {labels}")
    if (seen := tokens.tokenizer.decode(ids)) != tokens.render(text, prompter.form):
        print(f"The tokens read back as: {seen!r}")
