"""The commands on tables that exceed memory, which `tests.small_limits` simulates."""

import json
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from deltarule import InputError, load
from deltarule.engine.cpu.trainer import CpuTrainer
from deltarule.tabular.ensemble.search import Search
from deltarule.workflows.train import pipeline
from deltarule.workflows.train.scoring import SplitScorer
from tests.small_limits import force_out_of_core, generate_table, use_small_chunks

TRAIN = "train t.csv --effort fast --json"
ROW_COUNT = 8000


@pytest.fixture
def table(run_cli):
    table = generate_table(ROW_COUNT)
    table.write_csv("t.csv")
    return table


def train_on_disk(run_cli, options, status=0, **limits):
    with force_out_of_core(**limits):
        result = run_cli(f"{TRAIN} {options}", status)
    assert status or "Training out of core" in result.stderr
    return result


def read_model_bytes():
    return Path("model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("target", "dropped", "metric"), [("kind", "y", "log_loss"), ("y", "kind", "rmse")]
)
@pytest.mark.slow
def test_file_sorted_by_target_trains_as_well_as_in_memory(run_cli, table, target, dropped, metric):
    generate_table(20_000, seed=1).write_csv("new.csv")

    def evaluate_error():
        return run_cli("evaluate model.safetensors new.csv --json").json["metrics"][metric]

    run_cli(f"{TRAIN} --target {target} --drop {dropped}")
    expected = evaluate_error()
    table.sort("y").write_csv("t.csv")
    report = json.loads(train_on_disk(run_cli, f"--target {target} --drop {dropped}").stdout)
    assert evaluate_error() == pytest.approx(expected, rel=0.03)
    assert report["metrics"][metric] == pytest.approx(expected, rel=0.1)
    assert (report["rows"], report["scored_rows"]) == (ROW_COUNT, pytest.approx(1600, abs=120))
    assert sorted(path.name for path in Path().iterdir()) == [
        *("birds.csv", "model.safetensors", "new.csv", "t.csv")
    ]


@pytest.mark.slow
def test_batches_of_a_sorted_file_are_well_mixed(run_cli, table):
    table.sort("y").write_csv("t.csv")
    class_fractions, run_steps = [], CpuTrainer.run_steps

    def record_batch(self, rows, order, *arguments):
        if len(order) >= 256:
            class_fractions.append(
                np.bincount(rows.targets[order[:256], 0].astype(int), minlength=4) / 256
            )
        return run_steps(self, rows, order, *arguments)

    with mock.patch.object(CpuTrainer, "run_steps", record_batch):
        train_on_disk(run_cli, "--target kind --drop y")
    class_priors = table["kind"].value_counts(normalize=True).sort("kind")["proportion"].to_numpy()
    deviations = np.sqrt(np.mean((np.array(class_fractions) - class_priors) ** 2, axis=0))
    assert (deviations < 1.1 * np.sqrt(class_priors * (1 - class_priors) / 256)).all()


@pytest.mark.parametrize("options", ["--target y", "--target kind --group shop --time b"])
@pytest.mark.slow
def test_model_is_independent_of_chunk_boundaries(run_cli, table, options):
    table = table.with_columns(shop=pl.col("b").rank().cast(int) // 9)
    table.write_csv("t.csv")
    train_on_disk(run_cli, options, chunk_bytes=150_000)
    expected = read_model_bytes()
    Path("parts").mkdir()
    for index, part in enumerate(table.iter_slices(3001)):
        part.write_csv(f"parts/{index}.csv")
    with force_out_of_core(chunk_bytes=10**7):
        run_cli(f"train parts --effort fast {options}")
    assert read_model_bytes() == expected


@pytest.mark.slow
def test_chunked_reading_gives_the_same_in_memory_model(run_cli, table):
    """Later chunks parse to other types than the first, and must be reconciled with it."""
    index = pl.int_range(2000)
    is_late = index > 1500
    table.head(2000).with_columns(
        code=pl.when(is_late).then(pl.lit("free")).otherwise(pl.format("{}0%", index % 3 + 1)),
        count=pl.when(is_late).then(pl.format("{}.5", index)).otherwise(index % 50),
        pair=pl.when(index > 800).then(pl.lit("word")).otherwise(pl.format("{},2", index % 2)),
        sparse=pl.when(is_late).then(index % 40),
        reading=pl.when(index == 1700).then(pl.lit("broken")).otherwise(pl.col("a") * 2),
        kind=pl.when(is_late).then(pl.lit("3.10")).when(index % 2 == 0).then(3.1).otherwise(2),
    ).write_csv("t.csv")
    command_line = f"{TRAIN} --target kind --missing broken"
    unchunked_result, expected = run_cli(command_line), read_model_bytes()
    with use_small_chunks(100_000):
        result = run_cli(command_line)
    assert "Rereading the table, since 'kind', 'code'" in result.stderr
    assert (result.stdout, read_model_bytes()) == (unchunked_result.stdout, expected)


@pytest.mark.slow
def test_schema_covers_values_outside_the_sample(run_cli, table):
    index = pl.int_range(ROW_COUNT)
    table.with_columns(
        kind=pl.when(index == 4321).then(pl.lit("lone")).otherwise("kind"),
        shop=pl.when(index == 77).then(pl.lit("new")).otherwise("shop"),
        a=pl.when(index != 5000).then("a"),
        b=pl.when(index == 6000).then(99.0).otherwise("b"),
        seldom=(index == 7000).cast(int),
        count=index + 1,
        remark=pl.when(index == 5003).then(pl.lit("hello")),
        cancelled=pl.when(index == 6004).then(pl.lit("2021-03-04")),
    ).write_csv("t.csv")
    train_on_disk(run_cli, "--target kind --drop y --balanced")
    model = load("model.safetensors").model_
    columns = {column.name: column for column in model.columns}
    assert model.head.classes == ("lone", "p", "q", "r", "s")
    assert model.head.class_weights[:2] == pytest.approx(
        [1, 1 / (table["kind"] == "p").sum()], rel=1e-3
    )
    assert (columns["shop"].levels[-1], columns["shop"].is_complete) == ("new", True)
    assert (columns["a"].has_missing_indicator, columns["b"].has_missing_indicator) == (True, False)
    assert (columns["b"].training_range[1], columns["seldom"].is_binary) == (99, True)
    assert (columns["remark"].levels, columns["cancelled"].training_dates[0]) == (
        ("", "hello"),
        "2021-03-04",
    )
    assert model.excluded_columns["count"] == "a row counter"


@pytest.mark.slow
def test_chunks_with_only_sentinel_targets_are_dropped(run_cli, table):
    is_known = pl.int_range(ROW_COUNT) < 5000
    table.with_columns(pl.when(is_known).then("y").otherwise(pl.lit("unknown"))).write_csv("t.csv")
    assert "Dropped 3,000" in train_on_disk(run_cli, "--target y --missing unknown").stderr
    with use_small_chunks():
        assert "Scores on 5,000 rows" in run_cli("evaluate model.safetensors t.csv").stdout


@pytest.mark.slow
def test_date_order_carries_over_between_chunks(run_cli, table):
    days = pl.date(2020, 1, 1) + pl.duration(days=pl.int_range(ROW_COUNT) // 200 + 20)
    table = table.select("a", "y", day=days)
    table.sample(500, seed=0).write_csv("t.csv")
    run_cli(f"{TRAIN} --target y")
    table.with_columns(pl.col("day").dt.to_string("%d/%m/%Y")).write_csv("t.csv")
    run_cli("predict model.safetensors t.csv --out whole.csv")
    with use_small_chunks(200_000):
        run_cli("predict model.safetensors t.csv")
        assert Path("predictions.csv").read_bytes() == Path("whole.csv").read_bytes()
        with Path("t.csv").open("a") as file:
            file.write("1,1,01/21/2020\n" * 3000)
        assert (
            "day-first dates, but row 8,001"
            in run_cli("predict model.safetensors t.csv", status=1).stderr
        )


def test_sparsely_labeled_table_is_sampled_among_labeled_rows(run_cli, table):
    table.with_columns(pl.when(pl.int_range(ROW_COUNT).is_between(3000, 3799)).then("y")).write_csv(
        "t.csv"
    )
    result = train_on_disk(run_cli, "--target y --drop kind --predictions p.csv")
    assert result.stderr.count("Dropped") == 1
    assert "Dropped 7,200 row(s) with a missing target 'y'" in result.stderr
    assert result.json["metrics"]["r2"] > 0.8
    predictions = pl.read_csv("p.csv", infer_schema_length=None)
    assert predictions["row"].to_list() == list(range(1, ROW_COUNT + 1))
    assert predictions.drop_nulls()["row"].to_list() == list(range(3001, 3801))
    assert metrics.r2_score(table["y"][3000:3800], predictions["prediction"][3000:3800]) > 0.8


@pytest.mark.parametrize("split_options", ["", "--group g", "--time t", "--group g --time t"])
@pytest.mark.slow
def test_no_related_rows_leak_between_training_and_evaluation(run_cli, table, split_options):
    """The target is the row index, so each training or evaluation target identifies its row."""
    index = pl.int_range(ROW_COUNT)
    table = table[np.arange(ROW_COUNT) % 2500].select("a", "b", c="y", y=index)
    table = table.with_columns(g=index // 40 % 150, t=index // 3) if split_options else table
    table.write_csv("t.csv")
    folds, holdout_rows = [], []
    evaluate_model = SplitScorer.evaluate_model

    train_configs = Search.train_configs

    def record_folds(search, data, *arguments):
        def decode_row_indices(dataset):
            return np.rint(dataset.targets[:, 0] * head.scales[0] + head.centers[0]).astype(int)

        buckets, head = data.bucket_file, data.validation_sets[0].head
        for fold_index, fold in enumerate(data.folds):
            contents = [buckets.read_bucket(i, fold_index) for i in range(buckets.bucket_count)]
            blocks = [records[indices] for records, indices in contents]
            train_rows = decode_row_indices(buckets.decode_records(blocks))
            assert len(set(train_rows)) == len(train_rows) > 2000
            assert len(train_rows) == buckets.train_row_counts[fold_index]
            folds.append((train_rows, decode_row_indices(data.dataset)[fold.validation_indices]))
        return train_configs(search, data, *arguments)

    def record_holdout(scorer, model, split):
        for chunk in split.test.iterate_chunks():
            holdout_rows.extend(map(int, chunk.targets[:, 0]))
        return evaluate_model(scorer, model, split)

    with (
        mock.patch.object(Search, "train_configs", record_folds),
        mock.patch.object(SplitScorer, "evaluate_model", record_holdout),
    ):
        train_on_disk(run_cli, f"--target y {split_options}")
    assert len(holdout_rows) == pytest.approx(ROW_COUNT / 5, rel=0.2)
    # The first four folds are those of the fit that is scored on the holdout rows.
    holdout_pairs = [(train_rows, holdout_rows) for train_rows, _ in folds[:4]]
    for train_rows, test_rows in [*folds, *holdout_pairs]:
        train, test = table[train_rows], table[test_rows]
        if "--time" in split_options:
            assert train["t"].max() < test["t"].min()
        if split_options != "--time t":
            key = ["g"] if split_options else ["a", "b"]
            assert train.join(test, on=key).is_empty()


@pytest.mark.slow
def test_coincidentally_equal_rows_are_split_freely(run_cli, table):
    table.select(a=pl.col("a") > 0, b=pl.col("b") > 0, y=pl.col("a") * pl.col("b") > 0).write_csv(
        "t.csv"
    )
    assert json.loads(train_on_disk(run_cli, "--target y").stdout)["metrics"]["accuracy"] == 1


@pytest.mark.parametrize("column", ["a", "y"])
@pytest.mark.slow
def test_invalid_cell_is_located_by_file_and_row(run_cli, table, column):
    run_cli(f"{TRAIN} --target y")
    Path("parts").mkdir()
    table[:5000].write_csv("parts/1.csv")
    is_bad = pl.int_range(3000) == 2344
    table[5000:].with_columns(
        pl.when(is_bad).then(pl.lit("oops")).otherwise(column).alias(column)
    ).write_csv("parts/2.csv")
    expected = f"2.csv: Column '{column}' should hold finite numbers, but row 2,345 has 'oops'"
    for storage_mode in (force_out_of_core, use_small_chunks):
        with storage_mode():
            assert expected in run_cli("train parts --target y", status=1).stderr
            assert expected in run_cli("evaluate model.safetensors parts", status=1).stderr


@pytest.mark.parametrize("target", ["y", "kind", pytest.param("positive", marks=pytest.mark.slow)])
def test_chunked_predictions_and_scores_equal_unchunked(run_cli, table, target):
    table = table.with_columns(positive=pl.col("y") > 1).select("a", "b", "shop", target)
    table[:1000].write_csv("t.csv")
    run_cli(f"{TRAIN} --target {target}")
    table.with_columns(
        pl.when(pl.int_range(ROW_COUNT) % 900 > 0).then(target), pl.col("shop").replace("s0", "=s9")
    ).sort(target).write_csv("t.csv")

    def run_commands():
        predicted = run_cli("predict model.safetensors t.csv --keep shop")
        evaluated = run_cli("evaluate model.safetensors t.csv --json")
        messages = [
            text
            for text in (predicted.stderr + evaluated.stderr).split("\n")
            if "Reading" not in text
        ]
        return Path("predictions.csv").read_bytes(), messages, evaluated.json

    *expected, report = run_commands()
    with use_small_chunks():
        *actual, chunked_report = run_commands()
    assert actual == expected
    for scores in ("metrics", "baseline"):
        assert chunked_report.pop(scores) == pytest.approx(report.pop(scores), rel=1e-9, abs=1e-12)
    assert chunked_report == report


@pytest.mark.slow
def test_reports_state_that_they_use_a_sample(run_cli, table):
    train_on_disk(run_cli, "--target kind --drop y --report trained.html")
    with use_small_chunks():
        run_cli("evaluate model.safetensors t.csv --report evaluated.html")
    for name in ("trained.html", "evaluated.html"):
        assert "the rest of the report uses a sample of" in Path(name).read_text("utf-8")
    assert "8,000" in Path("evaluated.html").read_text("utf-8")


@pytest.mark.slow
def test_memory_error_suggests_a_sufficient_limit(run_cli, random):
    pl.DataFrame(random.random((60, 4000)), orient="row").write_csv("t.csv")
    message = run_cli("train t.csv --target column_0 --effort best --memory 1GB", status=1).stderr
    assert "of memory, and the limit is 1GB. Raise --memory, or lower --effort" in message
    suggested_limit = re.search(r"needs about (\S+)", message)[1]
    with mock.patch.object(pipeline, "split_in_memory", side_effect=InputError("It fits.")):
        assert (
            "It fits"
            in run_cli(
                f"train t.csv --target column_0 --effort best --memory {suggested_limit}", status=1
            ).stderr
        )


def test_output_inside_the_input_directory_is_rejected(run_cli, table):
    Path("parts").mkdir()
    Path("parts/link.csv").symlink_to("../t.csv")
    for output_path in ("parts/new.csv", "parts/link.csv", "t.csv"):
        assert (
            "be part of the input"
            in run_cli(f"train parts --target y --predictions {output_path}", status=1).stderr
        )


def test_insufficient_scratch_space_is_rejected_before_writing(run_cli, table):
    with mock.patch("shutil.disk_usage", return_value=mock.Mock(free=1000)):
        assert (
            "disk is too full for scratch files"
            in train_on_disk(run_cli, "--target y", status=1).stderr
        )


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX limits")
@pytest.mark.slow
def test_full_disk_is_reported_and_changes_no_file(run_cli, table, repository):
    import resource

    run_cli(f"{TRAIN} --target y")
    before = read_model_bytes(), sorted(Path().iterdir())
    result = subprocess.run(
        [sys.executable, repository / "tests/small_limits.py", *TRAIN.split(), "--target=kind"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(
        "Error: The disk is too full for scratch files"
    )
    assert (read_model_bytes(), sorted(Path().iterdir())) == before
