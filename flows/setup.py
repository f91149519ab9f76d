"""Where a flow works, and with which settings."""

from pathlib import Path

from pydantic import Field, field_validator

from corpus.records import Document
from corpus.settings import DEFAULT_FILE, Settings, load_settings


class Setup(Document):
    """Prefect stores this, and not the settings, which each run reads afresh."""

    workspace: str = Field("workspace", description="A folder or an s3:// URL.")
    config: Path | None = Field(None, description="The settings file.")
    overrides: list[str] = Field(default_factory=list, description="Each as section.key=value.")
    is_scheduled: bool = Field(False, description="Retry failed steps, and queue behind a writer.")

    @field_validator("config", mode="before")
    @classmethod
    def _empty_is_unset(cls, config: object) -> object:
        """As prefect.yaml gives a variable that is not set."""
        return config or None

    @property
    def from_any_folder(self) -> "Setup":
        """With the settings file that it would read here."""
        file = self.config or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
        return self.model_copy(update={"config": file and file.resolve()})

    def settings(self) -> Settings:
        return load_settings(self.config, self.overrides)
