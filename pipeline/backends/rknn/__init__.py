"""The backend for Rockchip's NPUs, with rknn-toolkit2."""
