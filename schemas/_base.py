from pydantic import BaseModel, ConfigDict


class Schema(BaseModel):
    # Every stage is a new process, so a validator is built only when it is used.
    model_config = ConfigDict(extra="forbid", defer_build=True, allow_inf_nan=False)
