"""An emulated Arm CPU with Python on it: qemu's user mode, from conda-forge. It needs no root and no container."""
