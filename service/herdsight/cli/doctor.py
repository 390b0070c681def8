from typer import Exit

from herdsight.app.settings import load_settings
from herdsight.cli import options
from herdsight.cli.terminal import escape_unprintable


def doctor(
    data: options.Data = None, device: options.Device = None, config: options.Config = None
) -> None:
    """Check the models, GPU, database, photos, disk and cameras."""
    from herdsight.app.data_directory import require_gallery

    require_gallery(settings := load_settings(config, data=data, device=device))
    from herdsight.operations.doctor import run_checks

    failure_count = 0
    for result in run_checks(settings):
        failure_count += not result.ok
        print(
            escape_unprintable(
                f"{'ok   ' if result.ok else 'FAULT'} {result.subject}: {result.text}"
            )
        )
    raise Exit(1 if failure_count else 0)
