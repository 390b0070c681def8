import re

import pytest

from herdsight.app.settings import Settings, SettingsError, load_settings
from tests.support.data import ROOT


def test_flags_beat_variables_and_variables_beat_the_file(tmp_path, monkeypatch):
    (tmp_path / "herdsight.toml").write_text("\ufeffport = 1\nthreads = 1\nneighbours = 1\n")
    monkeypatch.setenv("HERDSIGHT_PORT", "2")
    monkeypatch.setenv("HERDSIGHT_THREADS", "2")
    monkeypatch.setenv("HERDSIGHT_ANIMAL_CLASSES", "cow, horse")
    settings = load_settings(data=tmp_path, port=3)
    assert (settings.port, settings.threads, settings.neighbours) == (3, 2, 1)
    assert settings.animal_classes == ["cow", "horse"]
    assert settings.host == "127.0.0.1"


def test_an_unknown_key_is_an_error(tmp_path, monkeypatch):
    (tmp_path / "farm.toml").write_text("prot = 1")
    with pytest.raises(SettingsError, match="prot: there is no such setting"):
        load_settings(tmp_path / "farm.toml")
    monkeypatch.setenv("HERDSIGHT_PROT", "1")
    with pytest.raises(SettingsError, match="HERDSIGHT_PROT"):
        load_settings()


def test_a_refused_key_is_not_quoted():
    with pytest.raises(SettingsError) as refusal:
        load_settings(api_key="sécret")
    assert "sécret" not in str(refusal.value)


def test_the_manual_lists_exactly_the_settings():
    listed = re.findall(r"^\| `(\w+)`", (ROOT / "docs" / "settings.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(Settings.model_fields)
