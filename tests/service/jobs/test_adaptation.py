import shutil
from contextlib import closing, nullcontext

import psutil
import pytest
from playwright.sync_api import expect

from herdsight.app.container import AppContext
from herdsight.evaluation.model_reports import build_model_report
from herdsight.jobs import adaptation
from herdsight.photos.bulk_enrollment import enroll_samples
from herdsight.photos.identification import identify_photo
from herdsight_gallery.errors import ConflictError
from herdsight_models.imaging.decoding import Photo
from herdsight_models.training.embedder.recipe import load_recipe
from tests.support.browser import find_chromium, open_browser, sign_in
from tests.support.data import load_samples_by_animal
from tests.support.service import Service, run_command
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def faces(data_directory):
    """Cows with photos of several days."""
    herd = load_samples_by_animal("holstein-faces", "enroll").items()
    return [
        (tag, samples) for tag, samples in herd if len({sample.taken_at for sample in samples}) > 2
    ]


@pytest.fixture(scope="module")
def enrolled_directory(faces, tmp_path_factory):
    directory = tmp_path_factory.mktemp("faces")
    rows = [
        f"{tag},{sample.path},{sample.taken_at:%F}"
        for tag, samples in faces[:10]
        for sample in samples[::2]
    ]
    (directory / "metadata.csv").write_text("\n".join(["identity,path,date", *rows]))
    run_command("enroll", directory, "--cropped", "--data", directory / "data")
    return directory / "data"


@pytest.fixture
def adapted_service(enrolled_directory, tmp_path):
    with Service(
        shutil.copytree(enrolled_directory, tmp_path / "data"), adapt_minutes=0.2
    ) as service:
        yield service


def start_training(service):
    job = service.post("/jobs", kind="adapt")
    service.wait_for_job(job, lambda job: job["stage"] == "reading the gallery")
    return job, find_child(service)


def find_child(service, previous=None):
    process = psutil.Process(service.process.pid)
    return wait_until(lambda: {*process.children()} - {previous}).pop()


def has_ended(child):
    try:
        return child.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("is_kept", [True, False])
def test_a_model_is_activated_only_if_the_gate_accepts_it(
    enrolled_directory, open_context, faces, tmp_path, monkeypatch, is_kept
):
    def decide(before, after, rates):
        compared.append({"before": before, "after": after})
        return is_kept

    def enroll_and_identify(index):
        sample = faces[index][1][0]
        enroll_samples(context, [sample], True)
        context.wait_until_indexed()
        photo = Photo.from_image(sample.load_image())
        assert identify_photo(context, photo, cropped=True)[0].animal.tag == sample.identity

    compared = []
    monkeypatch.setattr(adaptation, "is_improvement", decide)
    monkeypatch.setattr(adaptation, "load_recipe", lambda name: load_recipe(name, ["batch=8"]))
    shutil.copytree(enrolled_directory, tmp_path / "data")
    context = open_context(adapt_minutes=0.05, tune=False)
    job_id = context.registry.jobs.add_job("adapt").id
    with closing(AppContext(context.settings)) as job_context:
        adaptation.adapt_model(job_context, job_id)
    job = context.registry.jobs.get_job(job_id)
    assert (job.state, job.result["kept"]) == ("done", is_kept)
    assert compared == [{side: job.result[side] for side in ("before", "after")}]
    assert job.result["after"]["top_1"] > 0.5

    enroll_and_identify(10)
    assert build_model_report(context).name == (f"adapted-{job_id}" if is_kept else "starter")
    assert len(list(tmp_path.glob("data/models/adapted-*"))) == is_kept
    with nullcontext() if is_kept else pytest.raises(ConflictError, match="none to roll back"):
        context.recognizers.roll_back()
    enroll_and_identify(11)
    assert build_model_report(context).name == "starter"


def test_a_double_tap_on_the_page_starts_one_job_that_completes(adapted_service, require):
    require(find_chromium(), "no chromium or google-chrome on PATH")
    with open_browser(adapted_service.url, "phone") as page:
        sign_in(page, adapted_service, "model")
        page.get_by_role("button", name="Adapt to the herd").dblclick(delay=150)
        expect(page.locator("main")).to_contain_text("held-out photos", timeout=600_000)
    assert [job["state"] for job in adapted_service.list_items("/jobs")] == ["done"]


def test_a_cancel_or_a_kill_leaves_the_old_model_serving(adapted_service, faces):
    assert adapted_service.get("/model")["limits_from"] == "herd"
    assert adapted_service.get("/gallery/health")["expected"]["held_out"] == "days"
    job, child = start_training(adapted_service)
    assert adapted_service.http.post("/jobs", json={"kind": "adapt"}).status_code == 409
    adapted_service.enroll("meanwhile", photo := faces[10][1][0].path.read_bytes(), cropped=True)
    assert adapted_service.identify_tag(photo) == "meanwhile"
    assert adapted_service.http.delete(f"/jobs/{job['id']}").json()["error"] == "cancelled"
    wait_until(lambda: has_ended(child))

    job, child = start_training(adapted_service)
    adapted_service.kill()
    wait_until(lambda: has_ended(child))
    adapted_service.start()
    for _ in range(2):  # the job is resumed, and then retried once more
        (child := find_child(adapted_service, child)).kill()
    assert "crashed 3 times" in adapted_service.wait_for_job(job, lambda job: job["error"])["error"]
    assert adapted_service.get("/model")["name"] == "starter"


def test_the_adapt_command_rejects_a_small_herd_with_the_reason(enrolled_service):
    process = run_command("adapt", "--data", enrolled_service.data, check=False)
    assert process.returncode == 1
    assert "needs photos of 8 cows: there are 2" in process.stderr
