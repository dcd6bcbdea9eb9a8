"""Character and word error rates, and whole lines right."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.gate.axes import class_axis
from paritygate.pipeline.gate.metrics.base import Scores, Task, Unit, share, summed
from paritygate.pipeline.gate.metrics.naming import whole_number
from paritygate.pipeline.gate.texts import as_text, is_text
from paritygate.pipeline.runtime.texts import read_lines, spelled
from paritygate.schemas.records import Label
from paritygate.schemas.verdict import Answer

Line = str | list[int]  # with no alphabet, the class numbers
BLANK = "<blank>"
_PAD = re.compile(r"<pad>|\[pad\]", re.IGNORECASE)


class ErrorRates(Task):
    """An answer is a list of lines. A text that is spelled out already is one line, however it is spaced."""

    def prepare(self) -> Sequence[str]:
        self._is_spelled = is_text(self.reference.samples[0][self.name])
        self._in_its_case = self._in_the_labels_case = _case_of("")
        if self._is_spelled:
            self._settle_case()
            return ()
        shape, blank, names = self.profile.mean.shape, self.settings.blank, list(self.truth.names)
        self.read_scores_by(axis := class_axis(self.name, self.settings, shape), blank=blank)
        pad = next((at for at, one in enumerate(names) if _PAD.fullmatch(one)), None)
        if pad is not None and "|" in names and " " not in names:  # wav2vec2's alphabet
            is_wrong = blank is None or len("".join(names[blank : blank + 1])) == 1  # a letter
            if is_wrong and self.truth.labels and not self.discrete:
                raise UserError(f"outputs.{self.name}.blank: this alphabet's blank is {names[pad]}. Set it to {pad}.")
            names = [" " if one == "|" else one for one in names]  # the end of a word
            if blank == pad and not self.discrete:  # its tokenizer adds these after those of vocab.json
                names += ["<added>"] * min(shape[axis] - len(names), 2)
        if names and not self.discrete and (lacking := shape[axis] - len(names)):
            if blank is None or not 1 <= lacking <= (1 if " " in names else 2):
                fix = (
                    "If it leaves out CTC's blank, set `blank`, which is mostly 0."
                    if lacking in (1, 2)
                    else "Correct it."
                )
                raise UserError(f"outputs.{self.name}.names has {len(names)} symbols for {shape[axis]} classes. {fix}")
            names += [" "] * (lacking - 1)  # as PaddleOCR adds it
            names.insert(blank, BLANK)
        self._in_its_case = _case_of("".join(one for one in names if len(one) == 1))
        return names

    def _settle_case(self) -> None:
        """Letter case is no error where one side has only one, and the other side mostly has not."""
        said = [as_text(sample[self.name]) for sample in self.reference.samples]
        wanted = [" ".join(label.values) for label in self.truth.labels.values()]

        def folding(own: list[str], others: list[str]) -> Callable[[str], str]:
            case = _case_of("".join(own))
            return case if 2 * sum(case(one) != one for one in others) > len(others) else str

        self._in_its_case = folding(said, wanted)
        self._in_the_labels_case = folding(wanted, said) if self._in_its_case is str else str

    def answer(self, outputs: Arrays, unit: Unit) -> list[Line]:
        output = outputs[self.name]
        if self._is_spelled:
            return [self._in_the_labels_case(" ".join(as_text(output).split()))]
        return [spelled(self.names, line) if self.names else line for line in read_lines(output, self.decoding)]

    def labelled(self, label: Label, unit: Unit) -> list[Line]:
        text = " ".join(label.values)
        if self._is_spelled:
            return [self._in_its_case(" ".join(unicodedata.normalize("NFC", text).split()))]
        if self.names and len(label.values) == 1:
            return [self._in_its_case(unicodedata.normalize("NFC", text))]
        numbers = [whole_number(word) for word in text.split()]
        if None in numbers:
            raise self.misfit(unit, f"is text. Set outputs.{self.name}.names to the model's alphabet.")
        line = [number for number in numbers if number is not None and number >= 0 and number != self.settings.blank]
        return [spelled(self.names, line) if self.names else line]

    def tally(self, answer: list[Line], truth: list[Line], unit: Unit) -> Counter[str]:
        from rapidfuzz.distance.Levenshtein import distance

        if len(answer) != len(truth):
            raise self.misfit(unit, f"is one line, but the model gives {len(answer)}. Give the output a `metric`.")
        tally = Counter[str]()
        for got, wanted in zip(answer, truth, strict=True):
            tally.update(lines=1, right=int(got == wanted), symbols=len(wanted), edits=distance(wanted, got))
            if isinstance(got, str) and isinstance(wanted, str):
                tally.update(words=len(wanted.split()), word_edits=distance(wanted.split(), got.split()))
        return tally

    def scores(self, tallies: Sequence[Counter[str]]) -> Scores:
        total = summed(tallies)
        rate, lines = total["edits"] / max(total["symbols"], 1), share(total["right"], total["lines"])
        if not self.names and not self._is_spelled:
            return {"tokens right": max(1 - rate, 0), "lines right": lines}
        words = total["word_edits"] / max(total["words"], 1)
        return {"characters right": max(1 - rate, 0), "CER": rate, "WER": words, "lines right": lines}

    def shown(self, answer: list[Line], unit: Unit) -> Answer:
        lines = (line if isinstance(line, str) else " ".join(map(str, line)) for line in answer)
        return Answer(text=" / ".join(lines)[:400])


def _case_of(letters: str) -> Callable[[str], str]:
    """What puts a text into their case, if they have only one."""
    return str.upper if letters.isupper() else str.lower if letters.islower() else str
