"""Tables with text, through the commands and the estimators."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from deltarule import InputError, TableClassifier, TableRegressor, effect, importance, load, save
from tests.cli.test_resume import read_model_bytes, run_until_interrupted
from tests.small_limits import force_out_of_core
from tests.text_reference import generate_reviews

TRAIN = "train t.csv --target y --effort fast --json"


def generate_table(row_count, seed=0):
    """Return a table in which `x` and `review` each explain about half of `y`."""
    reviews, sentiments = generate_reviews(row_count, seed)
    x = np.random.default_rng(seed + 50).normal(size=row_count).round(3)
    return pd.DataFrame({"review": reviews, "x": x, "y": (x + sentiments).round(3)})


@pytest.fixture(scope="module")
def regressor():
    table = generate_table(600)
    return TableRegressor(effort="fast", n_threads=1).fit(table[["review", "x"]], table["y"])


def test_model_learns_from_text_and_names_its_column(regressor):
    table = generate_table(300, seed=1)
    X, y = table[["review", "x"]], table["y"]
    assert regressor.score(X, y) > 0.85
    factors = importance(regressor, X, y, n_repeats=1)
    assert sorted(factors["column"]) == ["review", "x"]
    assert factors["factor"].min() > 2
    curve = effect(regressor, X, "review")
    assert set(curve["value"]) <= set(X["review"])
    assert curve["prediction"][-1] - curve["prediction"][0] > 2


def test_model_does_not_depend_on_thread_count_and_survives_saving(regressor, tmp_path):
    table = generate_table(600)
    threaded = TableRegressor(effort="fast", n_threads=3).fit(table[["review", "x"]], table["y"])
    save(threaded, tmp_path / "model.safetensors")
    assert (load(tmp_path / "model.safetensors").predict(table) == regressor.predict(table)).all()


def test_missing_text_and_another_script_are_drift(regressor, caplog):
    regressor.predict(pd.DataFrame({"review": ["new words", "很好", "?!", None, " "], "x": 0.0}))
    assert [message.partition(" value(s)")[0] for message in caplog.messages] == [
        "Column 'review' has 1",
        "Column 'review' has 2 missing",
    ]


def test_sequence_of_strings_is_a_table():
    reviews, sentiments = generate_reviews(600)
    model = TableClassifier(effort="fast").fit(reviews[:400], sentiments[:400] > 0)
    assert model.score(pd.Series(reviews[400:], name="review"), sentiments[400:] > 0) > 0.75


def test_noise_has_an_auc_of_one_half(run_cli):
    table = generate_table(600)
    table["y"] = np.random.default_rng(0).choice(["a", "b"], len(table))
    table.to_csv("t.csv", index=False)
    result = run_cli(f"{TRAIN} --cv 2")
    assert result.json["metrics"]["roc_auc"] == pytest.approx(0.5, abs=0.07)
    assert "'review' is excluded, as text that did not predict" in result.stderr


def test_commands_read_text_and_save_none_of_it(run_cli):
    table = generate_table(500)
    table.loc[:99, "review"] = table["review"][0]
    table.to_csv("t.csv", index=False)
    run_cli(TRAIN)
    content = read_model_bytes()
    for word in set(" ".join(table["review"]).split()):
        assert not any(word.encode(codec) in content for codec in ("utf-8", "utf-32-le"))

    new_rows = pd.DataFrame({"review": ["007", None, "1.50"], "x": 0.5})
    new_rows.to_csv("new.csv", index=False)
    run_cli("predict model.safetensors new.csv --out out.csv")
    expected = load("model.safetensors").predict(new_rows)
    np.testing.assert_allclose(pd.read_csv("out.csv")["prediction"], expected, rtol=1e-6)


def test_table_on_disk_resumes_to_the_same_model(run_cli):
    generate_table(1100).to_csv("t.csv", index=False)
    with force_out_of_core(chunk_bytes=4_000_000):
        assert run_cli(TRAIN).json["metrics"]["r2"] > 0.85
        expected = read_model_bytes()
        run_until_interrupted(run_cli, TRAIN, call_index=5)
        run_cli(f"{TRAIN} --resume")
    assert read_model_bytes() == expected


def test_declared_text_is_saved_as_a_parameter(run_cli):
    table = generate_table(400)
    table.assign(review=table["review"].str.replace(" ", "_")).to_csv("t.csv", index=False)
    assert run_cli(f"{TRAIN} --text Review").json["metrics"]["r2"] > 0.65
    assert list(load("model.safetensors").text) == ["review"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--text review --categorical review", "both --text and --categorical"),
        ("--text review --drop review", "both --text and --drop"),
        ("--text y", "cannot also be passed to --text"),
        ("--text comment", "Each value of --text must be one column name"),
        ("--text review --model lms", "--text requires the default model"),
        ("--monotonic review=+1", "is text"),
    ],
)
def test_conflicting_option_is_rejected(run_cli, options, message):
    generate_table(50).to_csv("t.csv", index=False)
    result = run_cli(f"train t.csv --target y {options}", status=1)
    assert message in " ".join(result.stderr.split())


def test_nested_values_cannot_be_text():
    with pytest.raises(InputError, match="holds lists"):
        TableRegressor(text="a").fit(pd.DataFrame({"a": [[1], [2]] * 5}), np.arange(10.0))


def test_repeated_texts_do_not_leak_into_out_of_fold_predictions(run_cli, random):
    """With the product's ID, a network could subtract a score from the product's total."""
    products = random.integers(150, size=1500)
    probabilities = 1 / (1 + np.exp(-random.normal(size=150)))[products]
    names = np.array(["".join(random.choice(list("abcdefghij"), 9)) for _ in range(150)])
    y = random.random(1500) < probabilities
    table = pd.DataFrame({"name": names[products], "code": [f"p{i}" for i in products], "y": y})
    table.assign(x=random.normal(size=1500)).to_csv("t.csv", index=False)
    run_cli(f"{TRAIN} --text name --predictions p.csv")
    out_of_fold = pd.read_csv("p.csv").drop(columns="row").iloc[:, -1]
    assert log_loss(y, probabilities) < log_loss(y, out_of_fold) < 0.69


def test_closed_set_of_names_is_categorical_and_learns_interactions(random):
    words = ["".join(random.choice(list("abcdefghij"), 6)) for _ in range(140)]
    names = np.array([" ".join(pair) for pair in zip(words[::2], words[1::2], strict=True)])
    cities, x = random.integers(70, size=2000), random.normal(size=2000)
    X, y = pd.DataFrame({"city": names[cities], "x": x}), (-1.0) ** cities * x
    assert TableRegressor("fast").fit(X[:900], y[:900]).score(X[900:], y[900:]) > 0.6


def test_keyword_of_a_rare_class_is_learned():
    y = np.arange(1600) % 200 == 0
    reviews = [
        text + " refund" * int(rare)
        for text, rare in zip(generate_reviews(1600)[0], y, strict=True)
    ]
    model = TableClassifier("fast").fit(reviews[:1000], y[:1000])
    assert roc_auc_score(y[1000:], model.predict_proba(reviews[1000:])[:, 1]) > 0.95


def test_text_that_predicts_nothing_is_not_required_for_prediction():
    table = generate_table(300)
    model = TableRegressor("fast").fit(table[["review", "x"]], table["x"])
    assert list(model.left_out_) == ["review"]
    assert model.score(table[["x"]], table["x"]) > 0.95
