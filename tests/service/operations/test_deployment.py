import grp
import json
import os
import ssl
import subprocess
from pathlib import Path

import httpx
import pytest
import trustme
from websockets.sync.client import connect

from tests.support.data import ROOT, encode_side_by_side
from tests.support.programs import find_program
from tests.support.servers import run_server
from tests.support.service import PROGRAM
from tests.support.waiting import find_free_port


def compose(*profiles, **variables):
    flags = [flag for profile in profiles for flag in ("--profile", profile)]
    command = [
        find_program("docker-compose"),
        "--env-file",
        "/dev/null",
        *flags,
        "config",
        "--format",
        "json",
    ]
    described = subprocess.check_output(command, cwd=ROOT, env={"PATH": "", **variables})
    return json.loads(described)["services"]


@pytest.mark.slow
def test_compose_starts_the_service_alone_on_loopback_with_no_password():
    assert list(compose()) == ["herdsight"]
    everything = compose("gpu", "postgres", "mqtt", "workers").values()
    assert {port["host_ip"] for one in everything for port in one.get("ports", [])} == {"127.0.0.1"}
    secrets = {
        value
        for one in everything
        for name, value in one["environment"].items()
        if "PASSWORD" in name or "KEY" in name
    }
    assert secrets == {""}


@pytest.mark.slow
def test_containers_get_the_farms_time_zone_and_shared_memory_for_training():
    services = compose("gpu", "workers", TZ="Pacific/Auckland")
    for name in ("herdsight", "herdsight-gpu", "first-worker", "worker"):
        assert services[name]["environment"]["TZ"] == "Pacific/Auckland"
        assert int(services[name]["shm_size"]) >= 2**30


@pytest.mark.slow
def test_the_dockerfile_passes_its_linter():
    done = subprocess.run(
        [PROGRAM.with_name("hadolint"), "docker/Dockerfile"], cwd=ROOT, capture_output=True
    )
    assert (done.returncode, done.stdout) == (0, b"")


def test_events_live_view_and_websocket_pass_through_nginx_with_tls(
    enrolled_service, cow_images, tmp_path
):
    authority, port, trust = trustme.CA(), find_free_port(), ssl.create_default_context()
    authority.configure_trust(trust)
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "certificate.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    site = Path(ROOT, "deploy", "nginx.conf").read_text()
    for shipped, ours in {
        "443": f"127.0.0.1:{port}",
        "/etc/ssl/herdsight": tmp_path,
        "8000": enrolled_service.port,
    }.items():
        site = site.replace(shipped, str(ours))
    scratch = "".join(
        f"{kind}_temp_path {tmp_path};"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    settings = (
        f"daemon off; pid {tmp_path}/pid; events {{}} http {{ access_log off; {scratch}\n{site} }}"
    )
    if os.geteuid() == 0:  # it would change to its build's default account, which may not exist
        settings = f"user root {grp.getgrgid(os.getegid()).gr_name}; {settings}"
    (tmp_path / "nginx.conf").write_text(settings)

    stream, photo = (
        f"/streams/{enrolled_service.post('/streams', name='pushed')['id']}",
        encode_side_by_side(cow_images["first"][1]),
    )
    with (
        run_server([find_program("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf"], port),
        httpx.Client(
            base_url=f"https://127.0.0.1:{port}", verify=trust, timeout=60, trust_env=False
        ) as browser,
    ):
        assert (
            "Secure"
            in browser.post("/session", headers=enrolled_service.headers).headers["set-cookie"]
        )
        address = f"wss://127.0.0.1:{port}{stream}/frames"
        with (
            browser.stream("GET", f"{stream}/events") as events,
            browser.stream("GET", f"{stream}/live") as live,
            connect(
                address, ssl=trust, additional_headers=enrolled_service.headers, proxy=None
            ) as socket,
        ):
            for line in events.iter_lines():
                socket.send(photo)
                if '"tag":"first"' in line:
                    break
            assert any(b"\xff\xd8" in chunk for chunk in live.iter_bytes())
