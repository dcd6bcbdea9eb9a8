"""What a phone computes: the fp16 screen, the emulator, and the repairs that they call for."""
