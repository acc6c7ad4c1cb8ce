"""Small kernels for testing the runtime and the emulator: valid ones and faulty ones."""

from pathlib import Path

VALID_KERNELS = Path(__file__).with_name("valid.cu")
FAULTY_KERNELS = Path(__file__).with_name("faulty.cu")
