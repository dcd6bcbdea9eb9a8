"""The limits of a gate, as written in params.yaml. docs/gate.md gives the defaults."""

from typing import Annotated

from pydantic import Field

from paritygate.schemas._base import Schema

Share = Annotated[float, Field(ge=0, le=1)]
Error = Annotated[float, Field(ge=0)]


class OutputLimits(Schema):
    min_cosine: Share | None = Field(None, description="Lowest cosine similarity of any sample.")
    max_error: Error | None = Field(None, description="RMS error ÷ the reference's spread across samples.")
    max_sample_error: Error | None = Field(None, description="The same on the worst sample.")
    max_outlier_error: Error | None = Field(None, description="The worst sample's error beyond the others' noise.")
    max_slice_error: Error | None = Field(None, description="The same on the worst channel or column.")
    max_variation_error: Error | None = Field(None, description="Error in how the output changes between samples.")
    max_systematic_error: Error | None = Field(None, description="Error at a place that is off in most samples.")
    min_agreement: Share | None = Field(None, description="Share of the reference's decisions that must survive.")
    min_sample_agreement: Share | None = Field(
        None, description="The same on the worst sample, counting only the changes that noise cannot explain."
    )
    tie_margin: Share | None = Field(None, description="How close a decision must be to count as a tie.")
    min_metric: Share | None = Field(None, description="The least value of the task's metric, such as top-1 or mAP.")
    max_metric_drop: Share | None = Field(None, description="Its largest fall from the reference's value.")


class Limits(OutputLimits):
    max_resize_error: Error | None = Field(
        None, description="Error that the runtime's own image resizing may cause. Unset: reported, never blocking."
    )
    max_latency_ms: Error | None = Field(None, description="Over ssh or adb: the 95th percentile of a sample's time.")
    max_memory_mb: Error | None = Field(None, description="Over ssh or adb: the peak memory of the process.")
    max_size_mb: Error | None = Field(None, description="A target's model files together, in millions of bytes.")
    outputs: dict[str, OutputLimits] = Field({}, description="Limits for single outputs, by name.")


class Gates(Schema):
    export: Limits | None = None
    simplify: Limits | None = None
    fp32: Limits | None = None
    fp16: Limits | None = None
    int8: Limits | None = None
    fp16_arithmetic: Limits | None = Field(None, description="An ncnn or MNN target as an Arm CPU computes it.")
    float_build: Limits | None = Field(None, description="The fp32 build from which an fp16 or int8 target is made.")
