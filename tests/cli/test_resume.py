"""A run that a signal or an injected error interrupts resumes to the same model."""

import contextlib
import itertools
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import filelock
import pytest

from deltarule.cli.app import app
from deltarule.cli.flags import collect_flags
from deltarule.engine.cpu.trainer import CpuTrainer
from deltarule.storage import checkpoint
from deltarule.tabular.ensemble import search
from tests.small_limits import (
    SAMPLE_SIZE,
    force_out_of_core,
    generate_table,
    override_train_limits,
    use_short_time_slices,
)

TRAIN = "train t.csv --target y --drop kind --json"
CHECKPOINT = Path("model.safetensors.checkpoint")


def read_model_bytes():
    return Path("model.safetensors").read_bytes()


@contextlib.contextmanager
def count_trainer_calls(interrupt_at=None):
    counter, run_steps = itertools.count(), CpuTrainer.run_steps

    def count_and_run(*arguments):
        if next(counter) == interrupt_at:
            raise RuntimeError("interrupted")
        return run_steps(*arguments)

    with mock.patch.object(CpuTrainer, "run_steps", count_and_run), use_short_time_slices():
        yield counter


def run_until_interrupted(run_cli, command_line, call_index=100):
    with count_trainer_calls(call_index), pytest.raises(RuntimeError, match="interrupted"):
        run_cli(command_line)


@pytest.fixture
def interrupted_run(run_cli, create_files_once):
    def create_checkpoint():
        generate_table(300).write_csv("t.csv")
        run_until_interrupted(run_cli, TRAIN)

    create_files_once(create_checkpoint)


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize(
    ("name", "is_out_of_core"), [("SIGKILL", False), ("SIGINT", False), ("SIGKILL", True)]
)
@pytest.mark.slow
def test_resume_after_a_signal_gives_the_same_model(run_cli, repository, name, is_out_of_core):
    """The interrupted run has short time slices, and the other two have the default ones."""
    generate_table(3000 if is_out_of_core else SAMPLE_SIZE).write_csv("t.csv")
    command = [sys.executable, repository / "tests/small_limits.py", *TRAIN.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while len(list(CHECKPOINT.glob("*-[0-9]*.record"))) < 3:
            assert process.poll() is None
            time.sleep(0.01)
        os.kill(process.pid, getattr(signal, name))
        stderr = process.stderr.read()
    assert process.returncode == (130 if name == "SIGINT" else -9)
    assert ("is saved in model.safetensors.checkpoint, for --resume" in stderr) == (
        name == "SIGINT"
    )
    assert {path.name for path in Path().iterdir()} == {"birds.csv", "t.csv", CHECKPOINT.name}

    with force_out_of_core() if is_out_of_core else contextlib.nullcontext():
        resumed, model = run_cli(f"{TRAIN} --resume"), read_model_bytes()
        assert "Resuming from" in resumed.stderr
        assert not CHECKPOINT.exists()
        assert (run_cli(TRAIN).stdout, read_model_bytes()) == (resumed.stdout, model)


def test_default_limits_save_members_after_a_delay(run_cli):
    """The search's clock advances by 10 s at each reading, so a small table counts as slow."""
    generate_table(300).write_csv("t.csv")
    with (
        mock.patch.object(search, "time", mock.Mock(monotonic=itertools.count(0, 10).__next__)),
        mock.patch.object(search, "Candidate", side_effect=RuntimeError("interrupted")),
        pytest.raises(RuntimeError, match="interrupted"),
    ):
        run_cli(TRAIN)
    assert list(CHECKPOINT.glob("*-[0-9]*.record"))
    assert "Resuming from" in run_cli(f"{TRAIN} --resume").stderr


@pytest.mark.parametrize("options", ["--time a", "--predictions p.csv"])
@pytest.mark.parametrize("storage_mode", [contextlib.nullcontext, force_out_of_core])
@pytest.mark.slow
def test_resume_repeats_only_the_interrupted_interval(run_cli, storage_mode, options, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    generate_table(1500).write_csv("t.csv")
    command_line = f"{TRAIN} --effort fast {options}"
    with storage_mode():
        expected = run_cli(command_line).stdout, read_model_bytes()
        with count_trainer_calls() as counter:
            run_cli(command_line)
        call_count = next(counter)
        run_until_interrupted(run_cli, command_line, call_index=call_count // 5)
        run_until_interrupted(run_cli, f"{command_line} --resume", call_index=call_count // 2)
        with count_trainer_calls() as counter:
            assert (run_cli(f"{command_line} --resume").stdout, read_model_bytes()) == expected
    assert next(counter) <= 0.3 * call_count + 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("--seed 1", "--seed was 0, and is now 1"),
        ("--effort fast", '--effort was "default", and is now "fast"'),
        ("--drop b", '--drop was ["kind"], and is now ["b", "kind"]'),
        ("--time-limit 9", "--time-limit was not set, and is now 9.0"),
        ("--skip-lines 5", "--skip-lines was not set, and is now [5]"),
    ],
)
def test_changed_settings_are_rejected(run_cli, interrupted_run, change, message):
    before = {path: path.read_bytes() for path in CHECKPOINT.iterdir()}
    assert message in run_cli(f"{TRAIN} --resume {change}", status=1).stderr
    assert {path: path.read_bytes() for path in CHECKPOINT.iterdir()} == before


# These flags do not affect the default model, or are rejected with it.
UNCHECKED_FLAGS = {
    *("--out", "--predictions", "--report", "--json", "--resume"),
    *("--memory", "--scratch", "--scheduler"),
    *("--model", "--textbook", "--hidden", "--rate", "--epochs", "--set", "--history"),
}
CHECKED_OPTIONS = [
    *("--target a", "--task regression", "--effort fast", "--time-limit 9", "--seed 1"),
    *("--drop b", "--categorical b", "--missing 0", "--dates day-first", "--group shop"),
    *("--time a", "--balanced", "--encoding cp1252", "--separator ,", "--decimal ."),
    *("--header", "--sheet 1", "--skip-lines 5", "--keep-lines 5"),
    *(
        "--text shop",
        "--include b",
        "--holdout random",
        "--cv 3",
        "--validation v.csv",
        "--weight b",
    ),
    *("--loss poisson", "--tweedie-power 1.2 --loss tweedie", "--monotonic a=+1"),
    *("--positive-class 1", "--metric f1", "--threshold 0.3"),
]


def test_every_model_option_is_checked_on_resume(run_cli, interrupted_run):
    """A new flag of `train` fails this test until it is added to one of the two lists."""
    flags = {flag for flag in collect_flags(app, "train") if flag.startswith("--")}
    assert flags - UNCHECKED_FLAGS == {option.split()[0] for option in CHECKED_OPTIONS}
    generate_table(20, seed=1).write_csv("v.csv")
    for option in CHECKED_OPTIONS:
        stderr = run_cli(f"{TRAIN} --resume {option}", status=1).stderr
        assert re.search(f"[:;] {option.split()[0]} was ", stderr)


def test_changed_data_is_rejected_despite_equal_size_and_mtime(run_cli, interrupted_run):
    text, times = Path("t.csv").read_text(), Path("t.csv").stat()
    Path("t.csv").write_text(text.replace("s1", "s2", 1))
    os.utime("t.csv", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert "the data has changed" in run_cli(f"{TRAIN} --resume", status=1).stderr
    Path("moved.csv").write_text(text)
    assert (
        "Resuming"
        in run_cli(f"{TRAIN.replace('t.csv', 'moved.csv')} --resume --effort default").stderr
    )


@pytest.mark.slow
def test_in_memory_run_is_not_resumed_out_of_core(run_cli):
    generate_table(1500).write_csv("t.csv")
    run_until_interrupted(run_cli, TRAIN)
    with force_out_of_core():
        assert "was in memory, and is now on disk" in run_cli(f"{TRAIN} --resume", status=1).stderr
    assert "Resuming" in run_cli(f"{TRAIN} --resume").stderr


@pytest.mark.slow
def test_out_of_core_run_stays_on_disk_with_more_memory(run_cli):
    generate_table(1500).write_csv("t.csv")
    with force_out_of_core():
        run_until_interrupted(run_cli, TRAIN)
    with override_train_limits(max_sample_rows=SAMPLE_SIZE):
        assert "Training out of core" in run_cli(f"{TRAIN} --resume").stderr


def test_corrupt_records_are_recomputed(run_cli, interrupted_run):
    first, second, *_ = sorted(CHECKPOINT.glob("scored-0-*.record"))
    first.write_bytes(first.read_bytes()[:-40] + bytes(40))
    second.write_bytes(b"")
    run_cli(f"{TRAIN} --resume")
    resumed = read_model_bytes()
    run_cli(TRAIN)
    assert resumed == read_model_bytes()


def test_new_run_replaces_a_short_checkpoint_but_not_a_long_one(run_cli, interrupted_run):
    with mock.patch.object(checkpoint, "MAX_DISCARDED_SECONDS", 0):
        assert "of an unfinished run. Pass --resume" in run_cli(TRAIN, 1).stderr
        (CHECKPOINT / "settings.record").write_bytes(b"")
        assert "settings.record is corrupt" in run_cli(f"{TRAIN} --resume", status=1).stderr
    assert "Resuming" not in run_cli(f"{TRAIN} --seed 3").stderr
    assert not CHECKPOINT.exists()


def test_elapsed_time_counts_against_the_limit(run_cli):
    generate_table(300).write_csv("t.csv")
    run_until_interrupted(run_cli, command_line := f"{TRAIN} --effort best --time-limit 5000")
    for part in ("scored", "final"):
        checkpoint.Checkpoint(CHECKPOINT).with_prefix(part).save_elapsed_seconds(2600.0)
    with count_trainer_calls(interrupt_at=2000):
        run_cli(f"{command_line} --resume")


def test_resume_without_a_checkpoint_starts_from_scratch(run_cli):
    assert "There is no checkpoint" in run_cli("train birds.csv --target sex --resume").stderr
    assert (
        "no column 'colour'" in run_cli("train birds.csv --target colour --resume", status=1).stderr
    )
    assert not CHECKPOINT.exists()


def test_locked_checkpoint_is_not_modified(run_cli, interrupted_run):
    with filelock.FileLock(CHECKPOINT / "lock"):
        before = sorted(CHECKPOINT.iterdir())
        assert "another run is using it" in run_cli(f"{TRAIN} --resume", status=1).stderr
        assert "cannot save a checkpoint" in run_cli(TRAIN).stderr
        assert sorted(CHECKPOINT.iterdir()) == before
