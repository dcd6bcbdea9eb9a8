"""The warm process from which the one that runs PyTorch is forked. `plan` imports this, so it stays light."""

from paritygate.pipeline._support.process.child import warm_worker
from paritygate.pipeline._support.user_code.loading import user_environment
from paritygate.schemas.jobs import ExportJob

TORCH_WORKER = f"{__package__}.worker"


def warm_torch(job: ExportJob) -> None:
    """Starts importing torch now, unless the job's checkpoint needs none."""
    if not all(network.checkpoint.lower().endswith(".onnx") for network in job.networks.values()):
        warm_worker(TORCH_WORKER, env=user_environment(job.env)).prepare()
