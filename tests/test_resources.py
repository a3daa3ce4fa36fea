import psutil
import pytest

from deltarule import InputError
from deltarule.resources import MemoryBudget, ScratchSpace
from deltarule.resources.memory import (
    MIN_LIMIT_BYTES,
    detect_system_memory,
    format_size,
    parse_size,
)


@pytest.mark.parametrize(
    ("size", "byte_count"),
    [("1GB", 10**9), ("1.5 g", 15 * 10**8), ("512MiB", 2**29), (".5TB", 5 * 10**11), ("77", 77)],
)
def test_sizes_parse_exactly_and_format_rounded_up(size, byte_count):
    assert parse_size(size) == byte_count
    assert parse_size(format_size(byte_count + 1)) >= byte_count + 1


@pytest.mark.parametrize("size", ["", "much", "-1GB", "1,5GB", "1GB2", "399MB", "1000"])
def test_invalid_or_too_small_limit_is_rejected(size):
    with pytest.raises(InputError, match="`memory` must be"):
        MemoryBudget.from_size(size)


@pytest.mark.parametrize(
    ("cgroups", "limit_files", "expected"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "1200000000"}, 12 * 10**8),
        ("0::/", {"memory.max": "1800000000", "memory.high": "1000000000"}, 10**9),
        ("4:memory:/a\n3:cpu:/", {"memory/memory.limit_in_bytes": "900000000"}, 9 * 10**8),
        ("0::/a", {"a/memory.max": "max"}, psutil.virtual_memory().total),
    ],
)
def test_system_memory_is_the_lowest_cgroup_limit(cgroups, limit_files, expected, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in limit_files.items()}
    for name, text in (files | {"proc/self/cgroup": cgroups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert detect_system_memory(tmp_path) == expected


def test_default_limit_is_half_of_the_system_memory():
    expected = max(detect_system_memory() // 2, MIN_LIMIT_BYTES)
    assert MemoryBudget.from_size(None).limit_bytes == expected


def test_only_used_libraries_are_reserved():
    budget = MemoryBudget(10**9)
    assert budget.reserve_libraries(dask=False) == budget
    assert budget.reserve_libraries(dask=True).available_bytes < budget.available_bytes


def test_shared_file_is_deleted_on_exit(tmp_path):
    with ScratchSpace(tmp_path, "rows").open_shared_file() as (_, path):
        assert list(tmp_path.iterdir()) == [path]
    assert not path.exists()


def test_full_default_directory_suggests_tmpdir():
    with pytest.raises(InputError, match=r"too full.*set TMPDIR"):
        ScratchSpace().require_free_space(2**70, "the rows")
