"""Settings from flags, then `HERDSIGHT_*` variables, then a TOML file. Unknown keys are errors."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_cache_path
from pydantic import Field, FilePath, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

from herdsight_models.runtime.runtime import Device, Runtime

PREFIX = "HERDSIGHT_"
SETTINGS_FILE = "herdsight.toml"
_DEFAULT_DATA = Path("herdsight-data")


class SettingsError(Exception):
    pass


class Settings(BaseSettings):
    """docs/settings.md describes each."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, extra="forbid", frozen=True, allow_inf_nan=False
    )

    data: Path = _DEFAULT_DATA
    cache: Path = Field(default_factory=lambda: user_cache_path("herdsight", appauthor=False))
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=1, le=65535)
    api_key: SecretStr | None = None
    log_format: Literal["text", "json"] = "text"
    ca_file: FilePath | None = None

    database: SecretStr | None = None
    storage: str | None = None
    run_cameras: int = Field(128, ge=0, le=128)
    cameras_per_worker: int = Field(4, ge=1, le=128)

    device: Device = "cpu"
    threads: int = Field(0, ge=0)
    tune: bool = True
    video_device: str | None = None
    detector: str | None = None
    detector_size: int | None = Field(None, ge=64, le=2048)
    detector_min_score: float | None = Field(None, gt=0, lt=1)
    frames_per_camera: int = Field(240, ge=0, le=2000)
    detector_epochs: int | None = Field(None, ge=1, le=10_000)
    animal_classes: Annotated[list[str] | None, NoDecode] = None

    model: str = "starter"
    min_similarity: float | None = Field(None, ge=0, le=1)
    min_margin: float | None = Field(None, ge=0, le=1)
    neighbours: int = Field(4, ge=1, le=100)
    max_wrong_names: float = Field(0.02, gt=0, le=0.5)
    max_strangers_named: float = Field(0.05, gt=0, le=0.5)
    adapt_minutes: float = Field(20, gt=0, le=1440)

    queue_size: int = Field(16, ge=1, le=32)
    visit_gap_seconds: float = Field(10, gt=0)
    camera_timeout_seconds: float = Field(10, gt=0)
    camera_down_seconds: float = Field(60, gt=0)
    snapshot_days: float = Field(30, ge=0, le=36500)
    snapshot_megabytes: float = Field(2000, ge=0)
    track_days: float = Field(90, ge=0, le=36500)
    unknown_days: float | None = Field(None, ge=0, le=36500)
    unknown_megabytes: float | None = Field(None, ge=0, le=10**6)
    min_free_megabytes: float = Field(500, ge=0)

    @field_validator("animal_classes", mode="before")
    @classmethod
    def _split_on_commas(cls, value: object) -> object:
        return [name.strip() for name in value.split(",")] if isinstance(value, str) else value

    @field_validator("video_device")
    @classmethod
    def _validate_video_device(cls, device: str | None) -> str | None:
        if device:
            import av
            from av.codec.hwaccel import HWAccel, hwdevices_available

            # With a device type that the decoder lacks, PyAV silently decodes in software.
            supported = {item.device_type.name for item in av.Codec("hevc").hardware_configs}
            if device not in (available := sorted(supported.intersection(hwdevices_available()))):
                raise ValueError(f"PyAV decodes with {', '.join(available) or 'none'} here")
            try:
                av.CodecContext.create("hevc", "r", HWAccel(device, allow_software_fallback=False))
            except (av.FFmpegError, NotImplementedError) as error:
                raise ValueError(f"{device} cannot be opened on this machine: {error}") from error
        return device

    @field_validator("api_key")
    @classmethod
    def _validate_api_key(cls, key: SecretStr | None) -> SecretStr | None:
        text = key.get_secret_value() if key is not None else "none"
        if not (text and text.isascii() and text.isprintable() and text == text.strip()):
            raise ValueError("must be printable ASCII with no space at either end")
        return key

    @field_validator("data", "cache")
    @classmethod
    def _expand_home(cls, path: Path) -> Path:
        return path.expanduser()

    @property
    def allows_adaptation(self) -> bool:
        """Adapted models replace the starter, but never an explicitly set model."""
        return self.model == "starter"

    @property
    def runtime(self) -> Runtime:
        return Runtime(self.device, self.threads)

    @property
    def training_device(self) -> Device | None:
        """None unless `device` was set, so that training selects a GPU by itself."""
        return self.device if "device" in self.model_fields_set else None


def load_settings(file: Path | None = None, **flags: Any) -> Settings:
    """Without `file`, `herdsight.toml` in the data directory is read if it exists."""
    for variable in map(str.upper, os.environ):
        key = variable.removeprefix(PREFIX).lower()
        is_setting = variable.startswith(PREFIX) and not key.startswith("test_")
        if is_setting and key not in Settings.model_fields:
            raise SettingsError(f"{variable} is not a setting: see docs/settings.md")
    overrides = EnvSettingsSource(Settings)() | {
        name: value for name, value in flags.items() if value is not None
    }
    default_file = Path(overrides.get("data", _DEFAULT_DATA)).expanduser() / SETTINGS_FILE
    file = file or (default_file if default_file.is_file() else None)
    try:
        file_values = tomllib.loads(file.read_text(encoding="utf-8-sig")) if file else {}
        return Settings(**file_values | overrides)
    except ValidationError as error:
        messages = (
            f"{detail['loc'][0]}: "
            + ("there is no such setting" if detail["type"] == "extra_forbidden" else detail["msg"])
            for detail in error.errors()
        )
        raise SettingsError("; ".join(messages)) from None
    except (OSError, ValueError) as error:
        raise SettingsError(f"{file} cannot be read: {error}") from error
