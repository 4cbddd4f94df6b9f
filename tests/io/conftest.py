import pytest


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Write text or bytes to a file and return its path."""
    folder = tmp_path_factory.mktemp("readers")

    def save(content, name="data.csv"):
        path = folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
