import time
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

from tqdm import tqdm
from typer import Option

from herdsight.app.settings import Settings, load_settings
from herdsight.cli import options
from herdsight.cli.terminal import print_table
from herdsight_gallery.errors import GalleryError

if TYPE_CHECKING:
    from herdsight_gallery.registry import Registry
    from herdsight_gallery.system.jobs import Job


def adapt(
    minutes: Annotated[
        float | None, Option(help="The most time to fine-tune for.", show_default="20")
    ] = None,
    roll_back: Annotated[
        bool, Option("--roll-back", help="Go back to the model before the last adaptation.")
    ] = False,
    data: options.Data = None,
    device: options.Device = None,
    config: options.Config = None,
) -> None:
    """Teach the model this herd. A service that runs on the folder switches to it by itself."""
    settings = load_settings(config, data=data, device=device, adapt_minutes=minutes)
    from herdsight.app.container import AppContext
    from herdsight.app.data_directory import require_gallery

    require_gallery(settings)
    with closing(AppContext(settings)) as context:
        if roll_back:
            context.recognizers.roll_back()
            print(f"The model is now {context.get_recognizer().embedder.spec.name}.")
            return
        job = _run_adaptation(context.registry, settings)
    if job.result is None:
        raise GalleryError(f"the adaptation failed: {job.error}")
    names = ("top_1", "named_right", "named_wrong", "separation")
    sides = ("before", "after")
    rows = ([side, *(f"{job.result[side][name]:.0%}" for name in names)] for side in sides)
    print_table([f"on {job.result['test_photos']} held-out photos", *names], rows)
    print("The new model serves now." if job.result["kept"] else "The old model stays.")


def _run_adaptation(registry: Registry, settings: Settings) -> Job:
    """Run the job from this process, with this command's settings. An interrupt cancels it."""
    from herdsight.jobs.periodic import PeriodicScheduler
    from herdsight.jobs.training_jobs import (
        TRAINING_KINDS,
        create_training_worker,
        submit_adaptation,
    )

    jobs, scheduler = registry.jobs, PeriodicScheduler()
    worker = create_training_worker(registry, settings, scheduler.stopped)
    if worker.lock.try_acquire():  # so no process is running the pending jobs
        for abandoned in jobs.list_pending(TRAINING_KINDS):
            jobs.fail_job(abandoned.id, "it was interrupted, and `herdsight adapt` replaced it")
    job = submit_adaptation(jobs, settings)
    scheduler.add_task("adaptation", worker.run_next_job, 0.5)
    with (
        scheduler,
        tqdm(total=100, bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed}") as bar,
    ):
        try:
            while (job := jobs.get_job(job.id)).state == "running":
                bar.set_description_str(job.stage, refresh=False)
                bar.update(round(100 * job.progress) - bar.n)
                time.sleep(1)
        finally:
            jobs.fail_job(job.id, "cancelled")
    return job
