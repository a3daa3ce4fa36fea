"""The size estimates in a header, compared with a real build for a Cortex-M4."""

import re
import shutil
import subprocess

import pytest

from deltarule import MLPClassifier, TableClassifier, export

CORTEX_M4_FLAGS = "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-Os"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("arm-none-eabi-gcc"), reason="requires gcc-arm-none-eabi")
@pytest.mark.parametrize("is_table", [False, True])
def test_estimated_flash_and_stack_match_the_build(tmp_path, penguins, is_table):
    complete_rows = penguins.dropna()
    model = TableClassifier("fast") if is_table else MLPClassifier((30, 20), max_iter=1, tol=None)
    inputs = (
        complete_rows.drop(columns="species")
        if is_table
        else complete_rows.select_dtypes(float) / 1000
    )
    export(model.fit(inputs, complete_rows["species"]), tmp_path / "net.h")
    input_type = "net_row" if is_table else "double"
    (tmp_path / "use.c").write_text(
        '#include "net.h"\n'
        f"int use(const {input_type} *x, double *p) {{ return net_predict(x, p); }}\n"
    )
    subprocess.run(
        ["arm-none-eabi-gcc", *CORTEX_M4_FLAGS, "-fstack-usage", "-c", "use.c"],
        cwd=tmp_path,
        check=True,
    )
    section_sizes = subprocess.check_output(["arm-none-eabi-size", tmp_path / "use.o"])
    flash, data, bss = section_sizes.split()[6:9]
    frame_sizes = dict(re.findall(r":([\w.]+)\t(\d+)", (tmp_path / "use.su").read_text()))
    peak_stack = int(frame_sizes.pop("use")) + max(map(int, frame_sizes.values()), default=0)

    header = (tmp_path / "net.h").read_text("utf-8")
    estimate = re.search(r"Flash: .*?bytes\.", header, re.DOTALL)[0]
    constants, code, stack = map(int, re.findall(r"\d+", estimate.replace(",", "")))
    assert (int(data), int(bss)) == (0, 0)
    assert constants + code == pytest.approx(int(flash), rel=0.1)
    assert peak_stack <= stack <= 1.5 * peak_stack
