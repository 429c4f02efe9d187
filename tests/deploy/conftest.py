import pytest

pytest.register_assert_rewrite("tests.deploy.support")

from tests.deploy.support import DEPLOY, output_of  # noqa: E402


@pytest.fixture
def secrets(tmp_path):
    folder = tmp_path / "secrets"
    output_of(DEPLOY / "make-secrets", folder, "gradwire.test", "::1")
    return folder
