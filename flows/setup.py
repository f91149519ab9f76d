"""Where a flow works, and with which settings."""

from pathlib import Path

from pydantic import Field

from corpus.records import Document
from corpus.settings import Settings, load_settings


class Setup(Document):
    """Prefect stores this, and not the settings, which each run reads afresh."""

    workspace: str = Field("workspace", description="A folder or an s3:// URL.")
    config: Path | None = Field(None, description="The settings file.")
    overrides: list[str] = Field(default_factory=list, description="Each as section.key=value.")
    is_scheduled: bool = Field(False, description="Retry failed steps, and queue behind a writer.")

    def settings(self) -> Settings:
        return load_settings(self.config, self.overrides)
