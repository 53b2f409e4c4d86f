"""What the methods that try several wordings have in common."""

from dataclasses import dataclass, replace
from typing import Self

from icl_bench.data.templates import Template
from icl_bench.data.wordings import Wording
from icl_bench.methods.asked_wordings import Asked
from icl_bench.methods.base import Inputs, Traits
from icl_bench.methods.identity import derived
from icl_bench.methods.prompting.base import Prompted
from icl_bench.methods.prompting.prompter import Prompter
from icl_bench.methods.task import Context, Scoring, Task


@dataclass(frozen=True, kw_only=True)
class SeveralWordings(Prompted):
    wordings: tuple[str, ...] | None = None
    templates: tuple[Template, ...] = derived(())  # those of `wordings`

    def bind(self, given: Inputs) -> Self:
        dataset, classes = given.dataset, given.corpus.classes
        searched = (name for name in dataset.wording_names() if dataset.styles.get(name, Wording()).searched)
        names = tuple(dict.fromkeys(self.wordings or searched))
        return replace(self, wordings=names, templates=tuple(dataset.wording(name, classes) for name in names))

    def traits(self, context: Context) -> Traits:
        assert context.model is not None
        pairs = zip(self.wordings or (), self.templates, strict=True)
        asked = [Asked(context.model, own, replace(context.setup, prompt=name)) for name, own in pairs]
        return replace(super().traits(context), asked=asked, chat=bool(context.model.chat), shares="prompting")

    def worded(self, context: Context, wording: str, scoring: Scoring = "direct") -> Context:
        template = self.templates[(self.wordings or ()).index(wording)]
        return replace(context, template=template, setup=replace(context.setup, prompt=wording, scoring=scoring))

    def first_prompt(self, task: Task) -> tuple[str, Prompter]:
        return super().first_prompt(replace(task, context=self.worded(task.context, (self.wordings or ())[0])))
