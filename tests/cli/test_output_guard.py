import pytest
from click.testing import CliRunner

from rootward.cli import main


@pytest.mark.parametrize("command", ["anomalies", "embed", "explain", "predict", "similar"])
def test_the_output_never_replaces_the_labels(command, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("id,y\n1,a\n")
    result = CliRunner().invoke(main, [command, "m.safetensors", "d.txt", "--labels", str(labels), "-o", str(labels)])
    assert result.exit_code == 2 and "--output" in result.output
    assert labels.read_text() == "id,y\n1,a\n"
