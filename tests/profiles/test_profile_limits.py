"""Profiles that would cost far more than their size are refused, under a cap on memory and time."""

import gzip
import tarfile
import zipfile

import pytest

from tests.support import capped_refusal
from trimtab.common.errors import InputError
from trimtab.profiles.readers import archives

MEBIBYTE = 1 << 20


def gzipped_spaces(head=b""):
    """512 MiB of them. Gzip members may follow each other, so one is compressed once."""
    return gzip.compress(head) + gzip.compress(b" " * 8 * MEBIBYTE) * 64


def tar_header(size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo("rank0.json")
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize("name", ["kernel_details.csv.gz", "ascend_pytorch_profiler_0.db.gz"])
def test_a_small_file_that_unpacks_huge_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(gzipped_spaces())
    assert "unpacks to over" in capped_refusal("diagnose", tmp_path, mebibytes=600)


def test_a_small_archive_that_unpacks_huge_is_refused(tmp_path):
    (tmp_path / "job.tgz").write_bytes(gzipped_spaces(tar_header(512 * MEBIBYTE)))
    assert "unpacks to over" in capped_refusal("diagnose", tmp_path)


def test_a_tar_header_that_claims_terabytes_is_refused(tmp_path):
    (tmp_path / "job.tar").write_bytes(tar_header(1 << 42, tarfile.GNUTYPE_LONGNAME))
    assert "cut off" in capped_refusal("diagnose", tmp_path)


@pytest.mark.parametrize(
    ("name", "method", "message"),
    [("a/" * 2000 + "rank0.json", zipfile.ZIP_DEFLATED, "64 deep"), ("rank0.json", zipfile.ZIP_BZIP2, "Deflate")],
    ids=["deep", "bzip2"],
)
def test_a_zip_past_the_limits_is_refused(tmp_path, name, method, message):
    with zipfile.ZipFile(tmp_path / "job.zip", "w", method) as archive:
        archive.writestr(name, "{}")
    assert message in capped_refusal("diagnose", tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        b'{"traceEvents":' + b"[" * 60_000,
        gzipped_spaces(b'{"traceEvents":[{"name":"'),
        b'{"traceEvents":[{"ts":' + b"7" * 4301 + b"}]}",
        b'{"traceEvents":[{"ts":'.ljust((1 << 16) - 2150) + b"7" * 4301 + b"}]}",
    ],
    ids=["nested", "one value", "one integer", "one integer over two reads"],
)
def test_an_endless_trace_counts_as_damaged(tmp_path, content):
    (tmp_path / "rank0.json").write_bytes(content)
    assert "cut off or damaged" in capped_refusal("diagnose", tmp_path)


def test_a_zip_of_too_many_files_is_refused_before_any_is_written(monkeypatch, tmp_path):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 2)
    with zipfile.ZipFile(tmp_path / "many.zip", "w") as zipped:
        for name in "abc":
            zipped.writestr(name, "{}")
    with pytest.raises(InputError, match="over 2 files"):
        archives.unpack_archives([tmp_path / "many.zip"], tmp_path / "out")
    assert not (tmp_path / "out").exists()
