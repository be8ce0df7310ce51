"""When a schedule fires, by Prefect's own reading of its line."""

import asyncio

from vqg_models.errors import VqgError

FIELDS = 5
EXAMPLE = 'Write minute, hour, day, month and weekday, as in "0 2 * * *" for 02:00 UTC each day.'


def next_times(cron: str) -> list[str]:
    """Call this only after `environment.prepare`."""
    if len(cron.split()) > FIELDS:
        raise VqgError(f'--cron "{cron}" has more than five fields, and Prefect reads a sixth as seconds. {EXAMPLE}')
    from prefect.server.schemas.schedules import CronSchedule

    try:
        times = asyncio.run(CronSchedule(cron=cron, timezone="UTC").get_dates(3))
    except ValueError:
        times = []
    if not times:
        raise VqgError(f'--cron "{cron}" is not valid, or never comes. {EXAMPLE}')
    return [f"{time:%a %Y-%m-%d %H:%M} UTC" for time in times]
