"""The sections that say when runs start, how long they wait, and when they are overdue."""

from zoneinfo import available_timezones

from pydantic import Field, field_validator

from corpus.settings.section import DAY, HOUR, MINUTE, Seconds, Section


class WriterSettings(Section):
    wait: Seconds = 0
    """The time to queue behind another writer; `--wait` overrides it."""


class StatusSettings(Section):
    max_age: Seconds = 2 * DAY
    """A source with no success for longer is stale."""


class ScheduleSettings(Section):
    cron: str = "0 2 * * *"
    """When the whole run starts."""
    timezone: str | None = None
    """Of the cron, such as `Asia/Shanghai`. Unset: this machine's."""
    retries: int = Field(2, ge=0)
    """Of a failed step, unless the cause is wrong input or damage. A failed source waits for the
    next run."""
    retry_delay: Seconds = MINUTE
    """The time before each retry."""
    wait: Seconds = 6 * HOUR
    """The time that a deployment's run queues behind another writer."""

    @field_validator("timezone")
    @classmethod
    def _is_known(cls, timezone: str | None) -> str | None:
        if timezone is not None and timezone not in available_timezones():
            raise ValueError(f'"{timezone}" is not a time zone such as Asia/Shanghai')
        return timezone
