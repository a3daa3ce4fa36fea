"""The diagnostics of `train`, and the options of its default model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from deltarule import TableClassifier, TableRegressor, load, save


def train_on_frame(run_cli, frame, options):
    frame.to_csv("table.csv", index=False)
    result = run_cli(f"train table.csv --effort fast --json {options}")
    return result.json, result.stderr


@pytest.fixture
def noise(random):
    return pd.DataFrame(random.normal(size=(1500, 6)), columns=list("abcdef"))


def test_saved_model_is_fitted_on_all_rows(run_cli, penguins):
    run_cli("train birds.csv --target species --seed 3")
    X, y = penguins.drop(columns="species"), penguins["species"]
    expected = TableClassifier(random_state=3).fit(X, y).predict_proba(X)
    assert_array_equal(load("model.safetensors").predict_proba(X), expected)


def test_holdout_and_out_of_fold_scores_on_noise_match_the_baseline(run_cli, noise, random):
    y = random.integers(2, size=1500)
    report, _ = train_on_frame(run_cli, noise.assign(y=y), "--target y --predictions oof.csv")
    assert report["metrics"]["roc_auc"] == pytest.approx(0.5, abs=0.08)
    assert report["metrics"]["log_loss"] == pytest.approx(np.log(2), abs=0.02)
    assert (pd.read_csv("oof.csv")["prediction"] == y).mean() == pytest.approx(0.5, abs=0.04)
    assert train_on_frame(run_cli, noise, "--target a")[0]["metrics"]["r2"] == pytest.approx(
        0, abs=0.05
    )


def test_out_of_fold_predictions_align_with_file_rows(run_cli, noise):
    noise["y"] = (noise["a"] * 3).mask(noise["b"] > 1)
    train_on_frame(run_cli, noise, "--target y --predictions oof.csv")
    out_of_fold = pd.read_csv("oof.csv")
    assert list(out_of_fold) == ["prediction", "row"]
    assert_array_equal(out_of_fold["row"], noise.index + 1)
    assert_array_equal(out_of_fold["prediction"].isna(), noise["y"].isna())
    assert out_of_fold["prediction"].corr(noise["y"]) > 0.99


@pytest.mark.parametrize("column_count", [6, pytest.param(70, marks=pytest.mark.slow)])
def test_importance_reveals_a_leaking_column(run_cli, random, column_count):
    frame = pd.DataFrame(random.normal(size=(800, column_count))).add_prefix("c")
    report, stderr = train_on_frame(
        run_cli, frame.assign(y=frame["c4"] + frame["c1"] / 3), "--target y --effort fast"
    )
    assert list(report["leans_on"])[:2] == ["c4", "c1"]
    assert "Permutation feature importance" in stderr


def test_group_split_prevents_leakage_from_near_duplicates(run_cli, noise):
    duplicates = noise[:150].loc[np.repeat(np.arange(150), 10)].rename_axis("person").reset_index()
    duplicates["b"] += 1e-3 * noise["b"]
    assert train_on_frame(run_cli, duplicates, "--target a --drop person")[0]["metrics"]["r2"] > 0.8
    report, stderr = train_on_frame(run_cli, duplicates, "--target a --group person")
    assert report["metrics"]["r2"] < 0.15
    assert "it groups the rows" in stderr


@pytest.mark.slow
def test_holdout_and_time_options_select_the_scored_rows(run_cli, noise):
    random_walk = noise.assign(day=pd.date_range("2020-01-01", periods=1500), a=noise["a"].cumsum())
    report, stderr = train_on_frame(run_cli, random_walk, "--target a --holdout random")
    assert "sorted by" not in stderr
    assert report["metrics"]["r2"] > 0.8
    report, stderr = train_on_frame(
        run_cli, random_walk, "--target a --time day --predictions oof.csv"
    )
    assert "--time" not in stderr
    assert report["metrics"]["r2"] < 0.3
    assert pd.read_csv("oof.csv")["prediction"].notna().tolist() == [False] * 1050 + [True] * 450


@pytest.mark.slow
def test_sentinel_is_suggested_and_then_saved(run_cli, noise):
    frame = (noise.assign(y=noise["a"]) + 10).mask(noise["f"] > 1.5, -200)
    frame.to_csv("table.csv", index=False)
    stderr = run_cli("train table.csv --target y", status=1).stderr
    assert "--missing=-200 to drop those rows, or --missing none to keep" in stderr
    report, stderr = train_on_frame(run_cli, frame, "--target y --missing=-200")
    assert "--missing" not in stderr
    assert report["metrics"]["rmse"] < 0.2
    assert "far outside" not in run_cli("predict model.safetensors table.csv").stderr
    assert pd.read_csv("predictions.csv")["prediction"].min() > 5
    scores = run_cli("evaluate model.safetensors table.csv --json").json
    assert scores["scored_rows"] == (frame["y"] > 0).sum()


def test_ambiguous_date_order_is_saved_with_the_model(run_cli, noise):
    noise["day"] = [f"0{1 + index % 9}/0{1 + index // 9 % 9}/2020" for index in range(1500)]
    noise.to_csv("table.csv", index=False)
    assert "--dates" in run_cli("train table.csv --target a", status=1).stderr
    assert "month-first" in train_on_frame(run_cli, noise, "--target a --dates month-first")[1]
    run_cli("predict model.safetensors table.csv")


def test_multiple_targets_have_scores_and_intervals(run_cli, noise):
    frame = noise.assign(u=noise["a"], v=100 * noise["b"] + 10 * noise.pop("c"))
    report, _ = train_on_frame(run_cli, frame, "--target u --target V")
    assert report["by_target"]["u"]["metrics"]["rmse"] < 0.2
    assert report["by_target"]["v"]["metrics"]["rmse"] == pytest.approx(11, abs=3)
    assert "rmse of v" in run_cli("evaluate model.safetensors table.csv").stdout
    run_cli("predict model.safetensors table.csv --interval 0.8")
    actual = pd.read_csv("predictions.csv")
    assert list(actual) == ["prediction", "prediction_v", "lower", "lower_v", "upper", "upper_v"]
    bounds = load("model.safetensors").predict_interval(frame, 0.8)
    assert_allclose(actual[["lower_v", "upper_v"]], bounds[:, 1], rtol=1e-4, atol=1e-3)


def test_balanced_reweights_the_classes(run_cli, noise):
    train_on_frame(run_cli, noise.assign(y=noise.pop("a") > 1.3), "--target y --balanced")
    model = load("model.safetensors")
    assert model.class_weight == "balanced"
    assert model.predict_proba(noise)[:, 1].mean() > 0.35


def test_predict_warns_of_drift_by_column(run_cli, species_model, penguins):
    drifted = penguins.assign(body_mass_g=penguins["body_mass_g"] * 1000, sex=" FEMALE")
    drifted.assign(island=["Atlantis"] * 3 + ["dream"] * 341).to_csv("drifted.csv", index=False)
    stderr = run_cli("predict model.safetensors drifted.csv").stderr
    assert "'body_mass_g' has 342 value(s) far outside" in stderr
    assert "'island' has 3 value(s) not seen in training" in stderr
    assert "'sex'" not in stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target species --time-limit 0", "above 0"),
        ("--target species --model mlp --effort best", "--effort is for the default model"),
        ("--target species --target sex", "must all be numeric"),
        ("--target body_mass_g --balanced", "--balanced is for classification"),
        ("--target species --group species", "cannot also be"),
        ("--target species --time year --holdout random", "Remove it or --holdout random"),
        ("--target species --include year --drop year", "both --include and --drop"),
        ("--target species --time island", "dates or numbers"),
        ("--target species --predictions birds.csv", "would overwrite"),
        ("--target species --predictions m --out m", "are both"),
    ],
)
def test_incompatible_options_are_rejected(run_cli, options, message):
    assert message in run_cli(f"train birds.csv {options}", status=1).stderr
    assert not Path("model.safetensors").exists()


def test_classifier_has_no_intervals(run_cli, species_model):
    assert (
        "intervals"
        in run_cli("predict model.safetensors birds.csv --interval 0.9", status=1).stderr
    )


def test_duplicate_rows_do_not_inflate_the_score(run_cli, noise):
    duplicates = pd.concat([noise[:400]] * 3).assign(id=range(1200))
    report, stderr = train_on_frame(run_cli, duplicates, "--target a")
    assert "800 row(s) duplicate" in stderr
    assert report["metrics"]["r2"] == pytest.approx(0, abs=0.15)


def test_coincidentally_equal_rows_are_not_duplicates(run_cli, noise):
    frame = (noise[["a", "b", "c"]] > 0).assign(y=(noise["a"] > 0) ^ (noise["b"] > 0))
    report, stderr = train_on_frame(run_cli, frame, "--target y")
    assert "duplicate" not in stderr
    assert report["metrics"]["accuracy"] == 1


def test_dominant_group_is_not_held_out(run_cli, noise):
    frame = noise.assign(shop=np.maximum(np.arange(1500) // 50, 19))
    assert train_on_frame(run_cli, frame, "--target a --group shop")[0]["scored_rows"] <= 300


@pytest.mark.slow
def test_unlabeled_row_needs_no_time(run_cli, noise):
    frame = noise.assign(day=np.arange(1500.0)).mask(noise["f"] > 2).assign(f=noise["f"])
    assert "Dropped" in train_on_frame(run_cli, frame, "--target a --time day")[1]


def test_random_walk_is_scored_on_its_latest_rows(run_cli, noise):
    X, y = (
        noise[["b"]][:400].assign(day=pd.date_range("2020", periods=400)),
        noise["a"][:400].cumsum(),
    )
    report, stderr = train_on_frame(run_cli, X.assign(y=y), "--target y")
    assert (report["scored_rows"], report["holdout"]["latest_by"]) == (80, ["day"])
    assert report["baseline"]["rmse"] == pytest.approx(
        ((y[320:] - y[:320].mean()) ** 2).mean() ** 0.5
    )
    assert report["metrics"]["r2"] < 0.3
    assert "--holdout random" in report["holdout"]["description"]
    assert report["holdout"]["description"] in stderr
    expected = TableRegressor("fast").fit(X, y).predict(X)
    assert_allclose(load("model.safetensors").predict(X), expected, atol=1e-4)


@pytest.mark.parametrize(
    "times", [1_700_000_000 + 60 * np.arange(100), pd.date_range("2020", periods=100)]
)
def test_dropped_time_column_selects_the_holdout_of_a_classic_model(run_cli, noise, times):
    noise[:100].assign(timestamp=times, tags=[[1]] * 100).to_parquet("table.parquet")
    options = "--target a --model least-squares --drop timestamp --drop tags"
    stdout = run_cli(f"train table.parquet {options}").stdout
    assert "Scores on 20 holdout rows (the latest by 'timestamp')" in stdout


def test_classic_model_rejects_a_class_that_only_the_requested_holdout_has(run_cli, noise):
    noise[:100].assign(day=range(100), y=["p", "q"] * 45 + ["r"] * 10).to_csv("table.csv")
    result = run_cli("train table.csv --target y --model perceptron --time day", status=1)
    assert "The class 'r' occurs only in the holdout set" in result.stderr


def test_target_with_a_unit_is_evaluated_in_that_unit(run_cli, noise):
    prices = (300 + 50 * noise["a"][:200]).round()
    frame = noise[:200].assign(y=prices.map("{:.0f}万".format))
    frame.to_csv("table.csv", index=False)
    result = run_cli("train table.csv --target y --model least-squares --json")
    assert result.json["units"] == {"y": "万"}
    assert "Predictions of 'y' are in '万'." in result.stderr
    metrics = run_cli("evaluate model.safetensors table.csv --json").json["metrics"]
    assert metrics["rmse"] == pytest.approx(12**-0.5, rel=0.2)  # the rounding error


def test_small_counts_are_classes_with_a_hint(run_cli, noise, random):
    noise[:40].assign(y=random.poisson(1, 40)).to_csv("table.csv", index=False)
    assert "--task regression" in run_cli("train table.csv --target y --model perceptron").stderr


def test_model_fitted_on_a_matrix_reads_a_file_by_position(run_cli, noise):
    frame = noise[:50].assign(b=1)
    model = TableRegressor("fast").fit(frame.to_numpy(), frame["c"])
    save(model, "model.safetensors")
    frame.to_csv("table.csv", index=False)
    run_cli("predict model.safetensors table.csv")
    actual = pd.read_csv("predictions.csv")["prediction"]
    assert_allclose(actual, model.predict(frame.to_numpy()), atol=1e-5)


@pytest.mark.parametrize(
    ("format_value", "message"),
    [
        (lambda x: "1..5" if x > 2 else f"{x:.3f}", "'1..5'"),
        (lambda x: f"{50 + 9 * x:.0f}{'%' * (x < 2)}", "with no % sign"),
    ],
)
def test_ambiguous_numbers_are_rejected(run_cli, noise, format_value, message):
    noise.assign(b=noise["b"].map(format_value)).to_csv("table.csv", index=False)
    assert message in run_cli("train table.csv --target a", status=1).stderr


def test_predict_warns_of_new_missing_values_and_signs(run_cli, noise):
    train_on_frame(run_cli, noise.assign(b=1000 * noise["b"].abs()), "--target a")
    noise[:7].assign(b=-200, c="#DIV/0!").to_csv("new.csv", index=False)
    stderr = run_cli("predict model.safetensors new.csv").stderr
    assert "'b' has 7 value(s) far outside" in stderr
    assert "'c' has 7 missing value(s)" in stderr


def test_dates_option_overrides_the_training_order(run_cli, noise):
    frame = noise.assign(day=pd.date_range("2020-01-01", periods=1500))
    train_on_frame(run_cli, frame, "--target a")
    frame[2:3].assign(day="03/01/2020").to_csv("new.csv", index=False)
    assert "--dates" in run_cli("predict model.safetensors new.csv", status=1).stderr
    run_cli("predict model.safetensors new.csv --dates day-first")
    expected = load("model.safetensors").predict(frame[2:3])
    assert_allclose(pd.read_csv("predictions.csv")["prediction"], expected, rtol=1e-5)
