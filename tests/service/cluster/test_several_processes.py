from contextlib import closing

import pytest
from websockets.sync.client import connect

from benchmarks.failover import measure_failover
from herdsight.app.container import AppContext
from herdsight.app.settings import Settings
from tests.support.adapted import activate_copied_model
from tests.support.data import encode_side_by_side
from tests.support.servers import run_s3_server
from tests.support.service import Service, get_tag, run_command
from tests.support.waiting import wait_until


def test_a_farm_moves_to_postgres_and_a_bucket_and_two_processes_serve_it(
    postgres, cow_images, tmp_path, monkeypatch
):
    url, photo, base_settings = (
        postgres.create_database(),
        encode_side_by_side(cow_images["first"][1]),
        {"detector_size": 256},
    )
    with run_s3_server(tmp_path / "s3") as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        with Service(tmp_path / "one", **base_settings) as primary:
            primary.enroll("first", encode_side_by_side(cow_images["first"][0]))
            deleted_animal = primary.enroll("gone", encode_side_by_side(cow_images["stranger"][0]))
            primary.http.delete(f"/gallery/{deleted_animal['id']}")
            stream = primary.post("/streams", name="pushed")
            move = ["move-to-postgres", url, "--storage", "s3://farm/herd", "--data", primary.data]
            assert "already serving" in run_command(*move, check=False).stderr
        run_command(*move)

        shared = {"database": url, "storage": "s3://farm/herd", **base_settings}
        with (
            Service(primary.data, **base_settings) as primary,
            Service(tmp_path / "two", **shared) as secondary,
        ):
            second = primary.enroll("second", encode_side_by_side(cow_images["second"][0]))
            secondary.wait_until_indexed()
            assert second["id"] > deleted_animal["id"]
            assert [
                get_tag(secondary.identify(encode_side_by_side(cow_images[t][1]))[0])
                for t in ("first", "second")
            ] == [
                "first",
                "second",
            ]
            secondary.http.delete(f"/gallery/{second['id']}").raise_for_status()
            assert len(primary.identify(photo)[0]["candidates"]) == 1
            with closing(AppContext(Settings(data=tmp_path / "three", **shared))) as third:
                name = activate_copied_model(third)
            assert secondary.get("/model")["name"] == name
            assert get_tag(secondary.identify(photo)[0]) == "first"

            def push_until_named(service):
                address = f"ws://127.0.0.1:{service.port}/streams/{stream['id']}/frames"
                with connect(address, additional_headers=service.headers, proxy=None) as socket:

                    def is_identified():
                        socket.send(photo)
                        view = service.get(f"/streams/{stream['id']}/view")
                        return view and [
                            get_tag(detection) for detection in view["detections"]
                        ] == ["first"]

                    wait_until(
                        is_identified, 180, lambda: primary.log + secondary.log, interval=0.3
                    )

            push_until_named(secondary)  # while the first process runs the camera
            assert "Running stream" not in secondary.log
            postgres.stop()
            assert secondary.http.get("/gallery").status_code == 503
            postgres.start()
            primary.stop()
            wait_until(lambda: "Running stream" in secondary.log)
            push_until_named(secondary)
            wait_until(
                lambda: [s["ongoing"] for s in secondary.list_items("/sightings")] == [True, False]
            )
            assert postgres.password not in primary.log + secondary.log

            assert (
                "all 1 are whole"
                in run_command("doctor", "--data", secondary.data, **shared).stdout
            )
            run_command("backup", "--data", secondary.data, tmp_path / "farm.zip", **shared)
    run_command("restore", "--data", tmp_path / "restored", tmp_path / "farm.zip")
    with Service(tmp_path / "restored", **base_settings) as restored:
        assert restored.get("/model")["name"] == name
        assert get_tag(restored.identify(photo)[0]) == "first"
        assert (
            restored.enroll("third", encode_side_by_side(cow_images["stranger"][0]))["id"]
            > second["id"]
        )


@pytest.mark.parametrize("killed", [True, False])
def test_a_lost_ray_nodes_camera_moves_and_no_sighting_is_doubled(
    data_directory, postgres, tmp_path, killed
):
    figures = dict(measure_failover(tmp_path, postgres, killed))
    assert figures["cameras on each node"] == [1, 1]
    assert figures["cameras on the survivor"] == 2
    assert figures["doubled sightings"] == 0
    assert figures["ports open beyond loopback"] == []
    assert {value for name, value in figures.items() if "exit status" in name} == {0}
    assert figures["sightings left open"] == 0
    assert (tmp_path / "shared").stat().st_mode & 0o077 == 0
