"""The playground's controls, as a marimo app. A cell reruns when a value that it reads changes.

marimo names every cell `_`, and keeps variables that start with an underscore local to a cell.
"""

import marimo

app = marimo.App(width="medium", app_title="deltarule playground")

with app.setup:
    import functools

    import marimo as mo

    from deltarule.errors import InputError
    from deltarule.playground import data, panels
    from deltarule.playground.experiment import ESTIMATORS, Experiment, ExperimentConfig

    UPLOAD_CHOICE = "your file"
    ACTIVATIONS = ["tanh", "logistic", "relu", "leaky_relu", "gelu", "identity"]
    LEARNING_RATES = [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0]
    BATCH_SIZES = [1, 2, 4, 10, 30, 100, data.MAX_ROWS]
    DOWNLOADS = {"Save": "model.safetensors", "Export C": "model.h", "Export ONNX": "model.onnx"}


@app.cell
def _():
    _defaults = ExperimentConfig()
    dataset = mo.ui.dropdown([*data.BUILTIN_DATASETS, UPLOAD_CHOICE], "circles", label="Data")
    upload = mo.ui.file(label="Open a CSV, xlsx or Parquet file")
    encoding = mo.ui.dropdown(list(data.ENCODINGS), data.ENCODINGS[0], label="Encoding")
    estimator = mo.ui.dropdown(list(ESTIMATORS), _defaults.estimator_name, label="Model")
    hidden_layers = mo.ui.text(
        _defaults.hidden_layers, label="Hidden layers", placeholder="8, 4", debounce=False
    )
    activation = mo.ui.dropdown(ACTIVATIONS, _defaults.activation, label="Activation")
    learning_rate = mo.ui.slider(
        steps=LEARNING_RATES,
        value=_defaults.learning_rate,
        label="Learning rate η",
        show_value=True,
    )
    momentum = mo.ui.slider(0, 0.95, 0.05, _defaults.momentum, label="Momentum α", show_value=True)
    batch_size = mo.ui.slider(
        steps=BATCH_SIZES, value=_defaults.batch_size, label="Batch size", show_value=True
    )
    seed = mo.ui.number(0, 9999, 1, _defaults.seed, label="Seed")
    max_epochs = mo.ui.dropdown([30, 100, 300, 1000, 3000], 300, label="Epochs")
    trace_switch = mo.ui.switch(label="Trace a point")
    return (
        activation,
        batch_size,
        dataset,
        encoding,
        estimator,
        hidden_layers,
        learning_rate,
        max_epochs,
        momentum,
        seed,
        trace_switch,
        upload,
    )


@app.cell
def _(dataset, encoding, estimator, max_epochs, seed, upload):
    _upload_controls = [upload, encoding] if dataset.value == UPLOAD_CHOICE else []
    _controls = [dataset, *_upload_controls, estimator, max_epochs, seed]
    mo.vstack([mo.md("# deltarule playground"), mo.hstack(_controls, justify="start", wrap=True)])


@app.cell
def _(dataset, encoding, upload):
    table = column_selectors = upload_error = None
    if dataset.value == UPLOAD_CHOICE and upload.value:
        try:
            table = data.read_upload(upload.name(), upload.contents(), encoding.value)
            _input_names, _target_names = data.find_candidate_columns(table)
            _x_name, _y_name, *_ = (name for name in _input_names if name != _target_names[0])
            column_selectors = mo.ui.array(
                [
                    mo.ui.dropdown(_input_names, _x_name, label="x axis"),
                    mo.ui.dropdown(_input_names, _y_name, label="y axis"),
                    mo.ui.dropdown(_target_names, _target_names[0], label="Target"),
                ]
            )
        except InputError as _error:
            upload_error = str(_error)
    elif dataset.value == UPLOAD_CHOICE:
        upload_error = "Open a file with two numeric columns and one column of class labels."
    None if column_selectors is None else column_selectors.hstack(justify="start", wrap=True)
    return column_selectors, table, upload_error


@app.cell
def _(activation, batch_size, estimator, hidden_layers, learning_rate, momentum):
    _mlp_controls = [hidden_layers, activation, learning_rate, momentum, batch_size]
    _controls = _mlp_controls if estimator.value == "MLP" else [learning_rate]
    mo.hstack(_controls, justify="start", wrap=True)


@app.cell
def _(column_selectors, dataset, encoding, table, upload, upload_error):
    mo.stop(upload_error is not None, mo.Html(panels.render_alert(upload_error or "")))
    try:
        if column_selectors is None:
            training_set = data.load_builtin(dataset.value)
        else:
            _names = list(column_selectors.value)
            training_set = data.build_training_set(table, upload.name(), _names, encoding.value)
    except InputError as _error:
        mo.stop(True, mo.Html(panels.render_alert(str(_error))))
    point_number = mo.ui.slider(1, len(training_set.X), 1, label="Point", show_value=True)
    return point_number, training_set


@app.cell
def _(max_epochs):
    _last = max_epochs.value
    epoch = mo.ui.slider(1, _last, 1, _last, label="Epoch", show_value=True, full_width=True)
    epoch
    return (epoch,)


@app.cell
def _(
    activation,
    batch_size,
    estimator,
    hidden_layers,
    learning_rate,
    max_epochs,
    momentum,
    seed,
    training_set,
):
    _config = ExperimentConfig(
        estimator_name=estimator.value,
        learning_rate=learning_rate.value,
        seed=int(seed.value or 0),
        hidden_layers=hidden_layers.value,
        activation=activation.value,
        momentum=momentum.value,
        batch_size=batch_size.value,
    )
    try:
        experiment = Experiment(training_set, _config, max_epochs.value)
    except InputError as _error:
        mo.stop(True, mo.Html(panels.render_alert(str(_error))))
    return (experiment,)


@app.cell
def _(epoch, experiment, point_number, trace_switch):
    traced_row = point_number.value - 1 if trace_switch.value else None
    mo.Html(panels.render_overview(experiment, epoch.value, traced_row))
    return (traced_row,)


@app.cell
def _(point_number, trace_switch):
    _controls = [trace_switch, point_number] if trace_switch.value else [trace_switch]
    mo.hstack(_controls, justify="start")


@app.cell
def _(epoch, experiment, traced_row):
    None if traced_row is None else mo.Html(
        panels.render_trace(experiment, epoch.value, traced_row)
    )


@app.cell
def _(epoch, experiment):
    _serialize = functools.partial(experiment.serialize_model, epoch.value)
    _buttons = [
        mo.download(functools.partial(_serialize, file_name), file_name, label=label)
        for label, file_name in DOWNLOADS.items()
    ]
    mo.vstack(
        [
            mo.hstack(_buttons, justify="start", wrap=True),
            mo.md("Python code that reproduces this model:"),
            mo.ui.code_editor(experiment.generate_code(epoch.value), disabled=True),
        ]
    )
