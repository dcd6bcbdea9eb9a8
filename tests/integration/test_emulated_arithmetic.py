"""The emulator's plugin against qemu's own arithmetic, and against exact sums, instruction by instruction."""

import subprocess
from importlib.metadata import version

import numpy as np
import pytest

from paritygate.pipeline._support.process.workspace import outside_workspace
from paritygate.pipeline.places.emulator.arithmetic import PLUGIN, with_quick_arithmetic
from paritygate.schemas.bundle import Runtime
from tests.phone import arm_python

# Each is `v0 = operation(v1, v2)`, and may add v0. Those by lane take a lane of v2 that is not the first.
HALF = {"fmla": 0x4E420C20, "fmls": 0x4EC20C20, "fadd": 0x4E421420, "fsub": 0x4EC21420, "fmul": 0x6E421C20}
HALF |= {"fmax": 0x4E423420, "fmin": 0x4EC23420, "fmla[5]": 0x4F121820, "fmls[3]": 0x4F325020, "fmul[6]": 0x4F229820}
SINGLE = {"fmla": 0x4E22CC20, "fmla[3]": 0x4FA21820, "fmax": 0x4E22F420, "fmin": 0x4EA2F420}
SCALAR = {"fmadd": 0x1F020020, "fnmsub": 0x1F228020, "fcvt": 0x1E23C020, "fcvtn": 0x0E216820}
WHOLE_REGISTER = 1 << 30
# Plain, each other way of rounding, flushing fp32, flushing fp16, one NaN for all, Arm's other fp16, and plain again.
MODES = [0, 1 << 22, 2 << 22, 3 << 22, 1 << 24, 1 << 19, 1 << 25, 1 << 26, 0]
ROWS = 6000

SCRIPT = """
import ctypes, mmap, sys, numpy as np
given, found = np.load(sys.argv[1]), []
for instruction in given["instructions"]:
    # msr fpcr, x2; then x1 times: load q0 to q2, the instruction, store q0, go on; and msr fpcr, xzr; ret
    words = [0xD51B4402, 0x4C406000, instruction, 0x3C830400, 0xF1000421, 0x54FFFF81, 0xD51B441F, 0xD65F03C0]
    code = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    code.write(np.uint32(words).tobytes())
    call = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * 3)(ctypes.addressof(ctypes.c_char.from_buffer(code)))
    for mode in given["modes"]:
        rows = given["rows"]
        call(rows.ctypes.data, len(rows), int(mode))
        found.append((rows[:, 0], code))
np.save(sys.argv[2], [one for one, _ in found])
"""


def operands(dtype):
    """Rows of three registers: any bits, like sizes, short fractions that give ties, tiny values, and the extremes."""
    random, info = np.random.default_rng(0), np.finfo(dtype)
    shape = (ROWS // 6, 3, 16 // info.dtype.itemsize)
    extremes = [0, info.smallest_subnormal, info.smallest_normal, 1, info.max, np.inf, np.nan]
    # A product a little under half a step of the addend: rounding through fp32 would make that a tie.
    near_ties = np.stack([1 + random.integers(0, 64, shape[::2]) * info.eps, *np.ones((2, *shape[::2]))], 1)
    near_ties[:, 1:] = np.array([(1 + info.eps) * info.eps / 2, 1 - float(info.eps)])[:, None]
    kinds = [
        random.normal(size=shape) * 2.0 ** random.integers(-6, 6, shape),
        random.integers(-64, 64, shape) * 2.0 ** random.integers(-14, 2, shape),
        random.normal(size=shape) * np.array([info.smallest_normal, info.smallest_normal, 1], float)[:, None],
        random.choice(extremes, shape, p=[0.3, 0.2, 0.2, 0.21, 0.03, 0.03, 0.03]) * random.choice([-1, 1], shape),
        near_ties,
    ]
    bits = np.frombuffer(random.bytes(ROWS // 6 * 48), dtype).reshape(shape)
    return np.concatenate([*(one.astype(dtype) for one in kinds), bits])


def results(python, instructions, rows, folder):
    np.savez(folder / "in.npz", instructions=np.uint32(instructions), modes=MODES, rows=rows)
    subprocess.run([*python, "-Bc", SCRIPT, folder / "in.npz", folder / "out.npy"], check=True)
    return np.load(folder / "out.npy").reshape(len(instructions), len(MODES), len(rows), -1)


@pytest.fixture
def pythons(with_compiler):
    quick = arm_python(Runtime(package="ncnn", version=version("ncnn"), options={}))
    assert quick[1] == PLUGIN
    return quick, [quick[0], *quick[3:]]


@pytest.mark.parametrize(("dtype", "vectors", "scalars"), [(np.float16, HALF, {}), (np.float32, SINGLE, SCALAR)])
def test_each_instruction_gives_qemus_own_bits_in_each_mode(pythons, tmp_path, dtype, vectors, scalars):
    halves = {f"{name} on the lower half": one - WHOLE_REGISTER for name, one in vectors.items()}
    instructions = vectors | halves | scalars
    quick, plain = (results(one, list(instructions.values()), operands(dtype), tmp_path) for one in pythons)
    assert [name for name, a, b in zip(instructions, quick, plain, strict=True) if a.tobytes() != b.tobytes()] == []
    assert len({one[0].tobytes() for one in plain}) == len(instructions)
    assert len({one.tobytes() for one in plain[0]}) >= 6  # so the modes have had their effect


def test_a_multiply_add_in_fp16_is_rounded_once(pythons, tmp_path):
    rows = operands(np.float16)[4 * ROWS // 6 :][:50]
    addend, left, right = rows.astype(np.float32).transpose(1, 0, 2).reshape(3, -1)
    wanted = np.float16(np.float64(left) * right + addend)  # these fit into a double
    assert np.array_equal(results(pythons[0], [HALF["fmla"]], rows, tmp_path)[0, 0].ravel(), wanted)
    assert not np.array_equal(np.float16(left * right + addend), wanted)


@pytest.mark.parametrize("compiler", ["none", "false"])
def test_without_a_compiler_that_works_qemu_runs_as_it_is(pythons, tmp_path, monkeypatch, compiler):
    monkeypatch.setenv("CXX", compiler)
    with outside_workspace("test") as workspace:
        assert with_quick_arithmetic(pythons[1], tmp_path / "emulator", workspace) == pythons[1]
