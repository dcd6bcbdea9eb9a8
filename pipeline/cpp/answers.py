"""For each output: its field in `Answers`, its decoder's settings, and the C++ that fills and prints it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from paritygate.pipeline.cpp.literals import Code
from paritygate.pipeline.cpp.names import port_names
from paritygate.pipeline.runtime.texts import piece
from paritygate.schemas.bundle import Bundle
from paritygate.schemas.decoders import Columns, Detections, Scoring
from paritygate.schemas.ports import Port


@dataclass(frozen=True)
class Answer:
    port: Port
    index: int
    field: str
    type: str | None = "Tensor"  # None for an output that is a part of another's answer
    about: str = ""
    decoder_type: str = ""
    decoder: dict[str, Any] | None = None
    names: Sequence[str | None] = ()
    call: str = ""
    json: str = ""


def answers_of(bundle: Bundle) -> list[Answer]:
    ports = bundle.interface.results
    fields = port_names((port.name for port in ports), "output")
    answers = {port.name: Answer(port, at, fields[at]) for at, port in enumerate(ports)}
    for name, decoder in bundle.decoders.items():
        own = replace(answers[name], names=[*bundle.names.get(name, [])])
        if isinstance(decoder, Scoring):
            answers[name] = _of_scores(own, decoder)
        elif isinstance(decoder, Detections):
            own = _of_detections(own, decoder, [port.name for port in ports])
            printed = {one.output: own.json for one in (decoder.boxes, decoder.scores, decoder.numbers) if one}
            for other, json in (printed | ({decoder.prototypes: '"null"'} if decoder.prototypes else {})).items():
                answers[other] = replace(answers[other], type=None, json=json)
            answers[name] = own
    return list(answers.values())


def _of_scores(answer: Answer, decoder: Scoring) -> Answer:
    settings: dict[str, Any] = {"values": Code(f"Scoring::Values::{decoder.values}"), "axis": decoder.axis}
    settings |= {} if decoder.threshold is None else {"has_threshold": True, "threshold": decoder.threshold}
    settings |= {} if decoder.blank is None else {"blank": decoder.blank}
    given, own = f"outputs[{answer.index}], decoder_of_{answer.field}()", f"answers.{answer.field}"
    answer = replace(answer, decoder_type="Scoring", decoder=settings, json=f"as_json({own})")
    if decoder.kind == "mask":
        return replace(answer, type="Mask", call=f"read_mask({given}, frame)")
    if decoder.kind == "sequence":
        pieces = [piece(answer.names, number) for number in range(len(answer.names))]
        json = f"as_json({own}.{'text' if pieces else 'classes'})"
        return replace(answer, type="Text", call=f"read_text({given})", names=pieces, json=json)
    function, about = (
        ("labels_on", "the labels that are on") if decoder.kind == "labels" else ("best_classes", "the best")
    )
    if decoder.many:
        about = f"for each position, {about}"
        return replace(answer, type="std::vector<std::vector<Class>>", about=about, call=f"{function}({given})")
    return replace(answer, type="std::vector<Class>", about=f"{about}, best first", call=f"joined({function}({given}))")


def _of_detections(answer: Answer, decoder: Detections, outputs: list[str]) -> Answer:
    settings = dict[str, Any]()
    for name, value in decoder:
        if isinstance(value, Columns):
            settings[name] = [outputs.index(value.output), -1 if value.axis is None else value.axis, value.indices]
        elif value or (value is not None and name in ("background", "threshold")):
            settings[name] = outputs.index(value) if name == "prototypes" else value
    del settings["kind"]
    masks = "answers.photo_width, answers.photo_height" if decoder.prototypes else "0, 0"
    return replace(
        answer,
        type="std::vector<Detection>",
        about="best first",
        decoder_type="DetectionLayout",
        decoder=settings,
        call=f"read_detections(outputs, decoder_of_{answer.field}(), frame)",
        json=f"as_json(answers.{answer.field}, {decoder.keypoint_values}, {masks})",
    )
