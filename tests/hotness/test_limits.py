"""Small files that claim or unpack to a lot, and files damaged at random."""

import pickle
import random
import zipfile
import zlib
from contextlib import suppress

import numpy as np
import pytest

from tests.fuzz.damage import damaged
from tests.hotness.builders import SAMPLES, tensor, write_pt
from tests.support import run_capped
from trimtab.common.errors import InputError
from trimtab.hotness.dumps import read

READ_EACH = """
import sys
from pathlib import Path
from trimtab.common.errors import InputError
from trimtab.hotness.dumps import read
for path in sorted(Path(sys.argv[1]).iterdir()):
    try:
        read(path)
    except InputError as error:
        print(path.name, error)
"""


def test_small_files_that_claim_a_lot_are_refused_under_a_cap(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("counts.npy", "w") as member,
    ):
        for _ in range(260):
            member.write(bytes(1 << 20))
    with (tmp_path / "b.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<i8", "fortran_order": False, "shape": (10**9, 58, 256)})
    write_pt(tmp_path / "c.pt", tensor((10**9, 58, 256), (0, 0, 0)), bytes(8))
    write_pt(tmp_path / "d.pt", tensor((2, 2), (10**12, 1)), bytes(32))
    write_pt(tmp_path / "e.pt", b"]r\xff\xff\xff\x7f" + b"\x85" * 100_000)
    (tmp_path / "f.bin").write_bytes(b"trimtab-hotness 1\n" + zlib.compress(b'{"shapes":[[1000000,58,256]]}\n'))
    (tmp_path / "g.json").write_text('{"logical_count":' + "[" * 100_000)
    (tmp_path / "h.json").write_text("[" + "[]," * 5_000_000 + "[]]")
    (tmp_path / "i.csv").write_text("1;" * 8_000_000)
    (tmp_path / "j.csv").write_text("1;2\n" * 900_000)
    np.save(tmp_path / "k.npy", np.ones((513, 2)))
    np.save(tmp_path / "l.npy", np.ones((2, 8193)))
    with (tmp_path / "m.json").open("wb") as file:
        file.truncate(1 << 40)
    result = run_capped(tmp_path, code=READ_EACH, mebibytes=200)
    reasons = ["unpacks to 260 MiB", "claims an array", "claims an array", "damaged", "neither", "limit", "nested"]
    reasons += ["5,000,000 lists", "1,048,576 cells", "10,000 lines", "513 layers", "8193 experts", "limit of 256 MiB"]
    assert result.stderr == ""
    for line, reason in zip(result.stdout.splitlines(), reasons, strict=True):
        assert reason in line


def per_pass_records(passes):
    """The opcodes of one record of a 512-layer model, named so many times."""

    def key(name):
        return pickle.dumps(name, 2)[2:-1]

    counts = tensor((512, 1))
    record = b"}(" + key("forward_pass_id") + b"K\0" + key("rank") + b"K\0" + key("global_physical_count") + counts
    records = b"](" + record + b"uq\xff" + b"h\xff" * (passes - 1) + b"e"
    return b"}(" + key("last_physical_to_logical_map") + counts + key("records") + records + b"u"


def test_a_small_pickle_that_asks_for_much_work_is_refused_under_a_cap(tmp_path):
    write_pt(tmp_path / "a.pt", per_pass_records(20_000), np.full(512, 8191).tobytes())
    write_pt(tmp_path / "b.pt", per_pass_records(60_000), bytes(4096))
    write_pt(tmp_path / "c.pt", b"}" * 16_000_000, compression=zipfile.ZIP_DEFLATED)
    lines = run_capped(tmp_path, code=READ_EACH, mebibytes=500, cpu_seconds=30).stdout.splitlines()
    for line, reason in zip(lines, ["is not expert ids", "50,000 passes", "4,000,000 pickle opcodes"], strict=True):
        assert reason in line


FUZZED = [
    "dumps/sglang-per-pass-pt/*_0.pt",
    "dumps/sglang-stat-pt/*.pt",
    "dumps/vllm-ascend-pt/*.pt",
    "dumps/summed-csv/prefill_0.csv",
    "dumps/sglang-json/logical_count.json",
    "stored/v1/hotness.bin",
]


@pytest.mark.parametrize("pattern", FUZZED)
def test_a_damaged_file_is_read_or_refused(tmp_path, pattern):
    chance, sample = random.Random(0), next(SAMPLES.parent.glob(pattern))
    refused = 100
    for _ in range(100):
        (tmp_path / "input").write_bytes(damaged(sample.read_bytes(), sample.suffix, chance))
        with suppress(InputError):
            assert read(tmp_path / "input").counts.min() >= 0
            refused -= 1
    assert refused > 20
