from reid.model.encoder import Encoder
from reid.retrieval import trackers
from reid.support.formats import RECORDS, Format
from tests.helpers import settings_of


def test_a_trackers_settings_carry_the_version_of_records(tmp_path, monkeypatch):
    later = Format((*RECORDS.migrations, lambda record: None))
    monkeypatch.setattr(trackers, "RECORDS", later)
    target = trackers.Target("boxmot", gate=0.3)
    path = target.write_settings(tmp_path / "model.onnx", Encoder(settings_of().model))
    assert path.read_text().startswith(f"# format_version: {later.version}\n")
