from botocore.exceptions import EndpointConnectionError
from fastapi import FastAPI
from fastapi.testclient import TestClient

from herdsight.api.errors import register_error_handlers
from herdsight.app.settings import Settings
from herdsight.app.storage import ModelStore


def test_a_storage_directory_is_made_by_the_first_write_and_for_its_owner_alone(tmp_path):
    shared = tmp_path / "shared"
    detectors = ModelStore(Settings(data=tmp_path / "data", storage=str(shared)), "detectors")
    assert (detectors.list_names(), shared.exists()) == ([], False)
    (detectors.local_directory / "barn").mkdir(parents=True)
    (detectors.local_directory / "barn" / "detector.onnx").touch()
    detectors.publish_model("barn")
    assert (detectors.list_names(), shared.stat().st_mode & 0o077) == (["barn"], 0)


def test_a_bucket_that_is_out_of_reach_is_a_storage_error_and_no_crash():
    app = FastAPI()
    register_error_handlers(app, Settings(storage="s3://farm"))

    @app.get("/")
    def fail():
        raise EndpointConnectionError(endpoint_url="the bucket")

    reply = TestClient(app).get("/")
    assert (reply.status_code, "cannot be read or written" in reply.json()["detail"]) == (503, True)
