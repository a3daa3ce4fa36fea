"""Exports of text columns, compared with the models' predictions."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from deltarule import InputError, Network, load
from deltarule.engine import ngrams
from deltarule.exporters import build_export
from deltarule.exporters.onnx import graph
from deltarule.exporters.verification import verify_export
from deltarule.model.heads import RegressionHead
from deltarule.model.model import History, Model
from deltarule.storage.schema import Origin
from deltarule.tables.features.encoders import TextEncoder
from deltarule.tables.table import Column, Table
from tests.text_reference import create_random_encoder, generate_reviews, hash_text

TRAINING_TEXTS = [
    "Bright, juicy and sweet. Notes of apricot, cocoa nib and lemon zest in aroma and cup!",
    "The zipper broke after 2 days; I want my $19.99 back... 0% would buy again?",
    "Crème brûlée à l'orange, ΟΔΟΣ Ερμού, İzmir Straße, Привет мир",
    "这家酒店的服务很好，房间也很干净。WiFi速度快",
    "so good 😀😀 so so good 👍🏽 𠮷野家",
    "Donaudampfschifffahrtselektrizitätenhauptbetriebswerkbauunterbeamtengesellschaft x",
    "a I it is in on to of be we so no it is to be a",
]
EDGE_CASE_TEXTS = [
    *("", " ", "...", "a", "a ", " a", "\u0301", "a\u0301\u0301 \u0301 b", "未见🦉", "\U0010ffff"),
    *("cre\u0300me bru\u0302le\u0301e", "ＷＩＦＩ", "wifi速度wifi", "so\r\n\tgood", "so " * 500),
]


def create_model(*encoders):
    """Return a model whose predictions are the features of `encoders`."""
    width = sum(encoder.width for encoder in encoders)
    network = Network.from_weights(
        [np.eye(width, dtype=np.float32)], [np.zeros(width, np.float32)], ["identity"]
    )
    return Model(encoders, (network,), RegressionHead.create_unscaled(width), History())


def predict_texts(model, texts):
    values, codes = np.array(texts, object), np.arange(len(texts))
    columns = [Column(encoder.name, "text", values, codes) for encoder in model.columns]
    return model.predict(Table(columns, len(texts)))


def assert_export_matches(run_export, model, texts):
    inputs = {encoder.name: [text or "" for text in texts] for encoder in model.columns}
    assert_allclose(run_export(model, inputs)["prediction"], predict_texts(model, texts), atol=1e-5)


def test_scores_and_word_counts_match(run_export):
    encoder = create_random_encoder("text", TRAINING_TEXTS, score_count=3, prefix_length=50)
    no_ngrams = {"hash_data": b"", "idf_data": b"", "weight_data": b""}
    model = create_model(
        encoder,
        create_random_encoder("评论", TRAINING_TEXTS[3:5], score_count=1, prefix_length=0),
        msgspec.structs.replace(encoder, name="truncated", max_length=9),
        msgspec.structs.replace(encoder, name="no vocabulary", **no_ngrams),
        msgspec.structs.replace(encoder, name="length", centers=(1,), scales=(2,), **no_ngrams),
        TextEncoder("no alphabet", centers=(1,), scales=(2,)),
    )
    rng, corpus = np.random.default_rng(0), " ".join(TRAINING_TEXTS)
    bounds = np.sort(rng.integers(len(corpus), size=(60, 2)))
    long_text = "é " * (encoder.max_length // 2 - 20) + corpus * 50
    texts = [
        *(None, *EDGE_CASE_TEXTS, *TRAINING_TEXTS, *map(str.upper, TRAINING_TEXTS), long_text),
        *(corpus[start:stop] for start, stop in bounds),
    ]
    assert len(np.unique(predict_texts(model, texts)[:, 0])) > 0.8 * len(texts)
    assert_export_matches(run_export, model, texts)


@pytest.mark.parametrize("run_export", ["ONNX"], indirect=True)
def test_onnx_accepts_empty_batches_and_nul(run_export):
    model = create_model(create_random_encoder("text", TRAINING_TEXTS, score_count=2))
    assert_export_matches(run_export, model, ["", ""])
    assert_export_matches(run_export, model, ["so\0good"])


@pytest.mark.skipif(not shutil.which("cc"), reason="requires a C compiler")
def test_c_treats_invalid_utf8_as_separators_and_null_as_empty(tmp_path):
    model = create_model(create_random_encoder("text", TRAINING_TEXTS, score_count=1))
    invalid_sequences = [
        *(
            b"\x80",
            b"\xc3",
            b"\xe5\xa5",
            b"\xf0\x9f\x98",
            b"\xc3\xa9\xa9",
            b"\xff",
            b"\xed\xa0\x80",
        ),
        *(
            b"\xc1\xa1",
            b"\xe0\x81\xa1",
            b"\xf0\x80\x81\xa1",
            b"\xf4\x90\x80\x80",
            b"\xf8\x9f\x98\x80",
        ),
    ]
    cells = [b"so" + sequence + end for sequence in invalid_sequences for end in (b"", b"good")]
    export = build_export(model, Origin("TableRegressor", {}), "net.h")
    (tmp_path / "net.h").write_bytes(export.content)
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "net.h"\n'
        "int main(int argc, char **argv) {\n"
        "    for (int i = 1; i <= argc; i++) { /* argv[argc] is null */\n"
        "        net_row row = {argv[i]};\n"
        "        double y[2];\n"
        "        net_predict(&row, y);\n"
        '        printf("%.9g %.9g ", y[0], y[1]);\n'
        "    }\n"
        "}\n"
    )
    subprocess.run(["cc", "main.c", "-o", "main", "-lm"], cwd=tmp_path, check=True)
    actual = np.array(subprocess.check_output([tmp_path / "main", *cells]).split(), float)
    texts = [cell.decode(errors="surrogateescape") for cell in cells]
    assert_allclose(actual.reshape(-1, 2), predict_texts(model, [*texts, ""]), atol=1e-5)


@pytest.mark.parametrize("ngram_kind", ["word", "pair", "character"])
def test_verification_detects_wrong_weights(export_onnx, ngram_kind):
    encoder = create_random_encoder("text", TRAINING_TEXTS[-2:], score_count=1)
    model = create_model(encoder)
    export = export_onnx(model)
    assert "differed by at most" in verify_export(export, model)

    words = " ".join(TRAINING_TEXTS).split()
    is_word = np.isin(encoder.hashes, [h for word in words for h in hash_text(word, encoder)[0]])
    is_character = encoder.hashes >= ngrams.CHARACTER_OFFSET
    masks = {"word": is_word, "pair": ~is_word & ~is_character, "character": is_character}
    weights = np.where(masks[ngram_kind][:, None], 0, encoder.weights)
    changed_encoder = msgspec.structs.replace(encoder, weight_data=weights.tobytes())
    with pytest.raises(InputError, match="differs from the model"):
        verify_export(export, replace(model, columns=(changed_encoder,)))


def test_unfitted_text_column_is_refused_by_name(export_onnx):
    with pytest.raises(InputError, match="Cannot export text column 'review'"):
        export_onnx(create_model(TextEncoder("review")))


def test_oversized_onnx_is_refused_with_its_text_columns(export_onnx, monkeypatch):
    model = create_model(create_random_encoder("review", TRAINING_TEXTS, score_count=50))
    byte_count = len(export_onnx(model).content)
    monkeypatch.setattr(graph, "MAX_MODEL_BYTES", byte_count)
    export_onnx(model)
    monkeypatch.setattr(graph, "MAX_MODEL_BYTES", int(0.9 * byte_count))
    with pytest.raises(InputError, match=r"Export it as C, or .* text columns 'review'"):
        export_onnx(model)


def test_command_verifies_a_trained_model_and_writes_no_training_text(run_cli):
    reviews, scores = generate_reviews(200)
    table = pd.DataFrame({"review": [f"{text} confidential" for text in reviews], "y": scores})
    table.to_csv("reviews.csv", index=False)
    run_cli("train reviews.csv --target y --effort fast")
    assert load("model.safetensors").model_.columns[0].score_count == 1
    messages = "".join(run_cli("export model.safetensors net.onnx"))
    assert "differed by at most" in messages
    assert "'review' needs ONNX Runtime" in messages
    run_cli("export model.safetensors net.h --no-check")
    for file_name in ("net.onnx", "net.h"):
        assert b"confidential" not in Path(file_name).read_bytes()
