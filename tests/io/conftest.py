import pytest


@pytest.fixture
def file_of(tmp_path):
    """Writes text or bytes to a file, and gives its path."""

    def write(content, name="file.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
