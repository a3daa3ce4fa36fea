import pytest

from deltarule import read_table


@pytest.fixture
def read_text(tmp_path):
    """Return a function that writes `text` to a file and reads it with `read_table`."""

    def write_and_read(text, file_encoding="utf-8", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(file_encoding))
        return read_table(path, **options)

    return write_and_read
