"""The backend for MNN, with its native converter and quantiser."""
